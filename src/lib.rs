//! The dashboard's views. They only wire things up: the logic and its tests are in `pubscope-dashboard-core`.
//!
//! Each module imports only those before it in this list.
//!
//! | Module | Job |
//! |---|---|
//! | `browser` | Browser APIs: storage, files, focus, the address |
//! | `widgets` | Generic components, which know nothing of Pub/Sub |
//! | `state` | The contexts that components share, and the polling that fills them |
//! | `components` | What several pages use: the message table, the editor, charts and dialogs |
//! | `pages` | One module for each page; none imports another |
//! | `shell` | The frame around every page, and routing |
//! | `standalone` | The page as static files, with no binary |
//! | `app` | The root component |

mod app;
mod browser;
mod components;
mod pages;
mod shell;
mod standalone;
mod state;
mod widgets;

/// Smaller and faster than the standard library's.
#[cfg(target_arch = "wasm32")]
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

#[wasm_bindgen::prelude::wasm_bindgen(start)]
pub fn start() {
    leptos::mount::mount_to_body(app::App);
}
