//! Editing a draft's body.

use pubscope_model::Bytes;

use crate::draft::{BodyFormat, Draft, MAX_EDITABLE_BYTES};

impl Draft {
    /// Text that would make the editor slow becomes a file with the same bytes. Typing replaces a file.
    pub fn set_body(&mut self, text: String) {
        if text.len() <= MAX_EDITABLE_BYTES {
            if self.format == BodyFormat::File {
                self.format = BodyFormat::Text;
            }
            self.body = text;
            return;
        }
        let large_draft = Self { body: text, format: self.format, ..Self::default() };
        let data = match large_draft.build_unvalidated_message(1) {
            Ok(message) => message.data,
            Err(_) => Bytes::from(large_draft.body),
        };
        self.format = BodyFormat::File;
        self.file = Some(("Pasted text".into(), data));
        self.body.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_text_becomes_a_file_with_the_bytes_that_it_encodes() {
        let mut draft = Draft { format: BodyFormat::Hex, ..Draft::default() };
        draft.set_body("ff".repeat(MAX_EDITABLE_BYTES));
        assert_eq!(draft.format, BodyFormat::File);
        assert_eq!(draft.build_message(1).unwrap().data, vec![0xff; MAX_EDITABLE_BYTES]);
        draft.set_body("small".into());
        assert_eq!(draft.build_message(1).unwrap().data, "small");
    }
}
