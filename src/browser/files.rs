//! Reading the user's files, and saving new ones.

use std::cell::RefCell;

use js_sys::{Array, Uint8Array};
use leptos::prelude::document;
use pubscope_formats::files::MAX_FILE_BYTES;
use pubscope_model::Bytes;
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, File, HtmlAnchorElement, Url};

#[derive(Clone)]
pub struct LoadedFile {
    pub name: String,
    pub contents: Bytes,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum FileError {
    #[error("{file_name} is over the limit of 400 MB.")]
    TooLarge { file_name: String },
    #[error("{file_name} can't be read.")]
    Unreadable { file_name: String },
}

pub type FileResult = Result<LoadedFile, FileError>;

pub async fn read_file(file: File) -> FileResult {
    if file.size() > MAX_FILE_BYTES as f64 {
        return Err(FileError::TooLarge { file_name: file.name() });
    }
    let buffer =
        JsFuture::from(file.array_buffer()).await.map_err(|_| FileError::Unreadable { file_name: file.name() })?;
    Ok(LoadedFile { name: file.name(), contents: Uint8Array::new(&buffer).to_vec().into() })
}

/// A file for the user to save. Its chunks are held by the browser, outside of the WebAssembly memory.
#[derive(Default)]
pub struct Download {
    blobs: Array,
}

impl Download {
    pub fn append(&self, bytes: &[u8]) {
        if let Ok(blob) = Blob::new_with_u8_array_sequence(&Array::of1(&Uint8Array::from(bytes))) {
            self.blobs.push(&blob);
        }
    }

    pub fn save(self, file_name: &str) {
        thread_local!(static PREVIOUS_URL: RefCell<String> = RefCell::default());
        let url = Blob::new_with_blob_sequence(&self.blobs).and_then(|blob| Url::create_object_url_with_blob(&blob));
        let (Ok(url), Ok(link)) = (url, document().create_element("a")) else { return };
        let link: HtmlAnchorElement = link.unchecked_into();
        link.set_href(&url);
        link.set_download(file_name);
        link.click();
        // This download may still be reading its own URL.
        let _ = Url::revoke_object_url(&PREVIOUS_URL.replace(url));
    }
}

pub fn save_file(file_name: &str, contents: &[u8]) {
    let download = Download::default();
    download.append(contents);
    download.save(file_name);
}
