mod publish;
mod pull;
mod redrive;
mod seek;

use pubscope_inspection::Backend;

/// The back ends that lease by id, and by pulling.
const BACKENDS: [Backend; 2] = [Backend::Embedded, Backend::Google];
const DEAD_LETTER_TOPIC: &str = "projects/shop/topics/dead";
const DEAD_LETTERS: &str = "projects/shop/subscriptions/dead-letters";
