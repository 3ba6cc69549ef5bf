//! Undoes `content-encoding`.

use std::borrow::Cow;
use std::io::{self, Read};

use super::MAX_BODY_BYTES;

/// Decodes as much of `body` as is there: a stream that was cut still has a readable start.
pub fn decode<'a>(body: &'a [u8], encoding: Option<&str>) -> io::Result<Cow<'a, [u8]>> {
    let decoder: Box<dyn Read> = match encoding.map(str::to_ascii_lowercase).as_deref() {
        None | Some("identity") => return Ok(body.into()),
        Some("gzip" | "x-gzip") => Box::new(flate2::read::MultiGzDecoder::new(body)),
        Some("deflate") => Box::new(flate2::read::ZlibDecoder::new(body)),
        Some("br") => Box::new(brotli_decompressor::Decompressor::new(body, 4096)),
        Some("zstd") => Box::new(zstd::Decoder::new(body)?),
        Some(other) => return Err(io::Error::other(format!("content-encoding {other:?} is not supported"))),
    };
    let mut decoded = Vec::new();
    // What a damaged body lacks shows when it is parsed.
    let _ = decoder.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut decoded);
    if decoded.len() > MAX_BODY_BYTES {
        let fault = format!("the body is over {} MiB once decoded", MAX_BODY_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, fault));
    }
    decoded.shrink_to_fit();
    Ok(decoded.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_that_expands_past_the_limit_is_refused() {
        let packed = zstd::encode_all(io::repeat(0).take(MAX_BODY_BYTES as u64 + 1), 1).unwrap();
        assert_eq!(
            decode(&packed, Some("zstd")).unwrap_err().to_string(),
            "the body is over 64 MiB once decoded"
        );
    }
}
