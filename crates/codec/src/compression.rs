use std::io::Read;

use crate::error::DecompressionError;

const MAX_OUTPUT_BYTES: u64 = 64_000_000;

/// Appends the bytes of `reader` to `output`, and fails once `output` exceeds `MAX_OUTPUT_BYTES`.
fn read_within_limit(reader: impl Read, output: &mut Vec<u8>) -> Result<(), DecompressionError> {
    let remaining_bytes = MAX_OUTPUT_BYTES - output.len() as u64;
    reader
        .take(remaining_bytes + 1)
        .read_to_end(output)
        .map_err(|error| DecompressionError::Malformed(error.to_string()))?;
    if output.len() as u64 > MAX_OUTPUT_BYTES {
        return Err(DecompressionError::TooLarge { max_bytes: MAX_OUTPUT_BYTES });
    }
    Ok(())
}

pub fn decompress_gzip(payload: &[u8]) -> Result<Vec<u8>, DecompressionError> {
    let mut output = Vec::new();
    read_within_limit(flate2::read::MultiGzDecoder::new(payload), &mut output)?;
    Ok(output)
}

pub fn decompress_zstd(mut payload: &[u8]) -> Result<Vec<u8>, DecompressionError> {
    let mut output = Vec::new();
    loop {
        let frame = ruzstd::decoding::StreamingDecoder::new(&mut payload)
            .map_err(|error| DecompressionError::Malformed(error.to_string()))?;
        read_within_limit(frame, &mut output)?;
        if payload.is_empty() {
            return Ok(output);
        }
    }
}
