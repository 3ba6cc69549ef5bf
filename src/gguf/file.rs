//! The GGUF format, version 3: settings, then each tensor's name and shape, then their values.

use std::collections::BTreeMap;
use std::io::{self, Read};

use super::{BaseModel, Update};

const MAGIC: [u8; 4] = *b"GGUF";
const VERSION: u32 = 3;
const ALIGNMENT: usize = 32;
/// The types of a setting.
const FLOAT: u32 = 6;
const STRING: u32 = 8;
const ARRAY: u32 = 9;
/// The type of a tensor.
const TENSOR_OF_F32: u32 = 0;

pub(super) fn write_adapter(architecture: &str, updates: &BTreeMap<String, Update>) -> Vec<u8> {
    let texts =
        [("general.architecture", architecture), ("general.type", "adapter"), ("adapter.type", "lora")];
    let mut file = Vec::from(MAGIC);
    file.extend(VERSION.to_le_bytes());
    put_size(&mut file, 2 * updates.len());
    put_size(&mut file, texts.len() + 1);
    for (key, text) in texts {
        put_text(&mut file, key);
        file.extend(STRING.to_le_bytes());
        put_text(&mut file, text);
    }
    // With an alpha of 0, llama.cpp applies no scale. Ours is in `b`, where it can differ between tensors.
    put_text(&mut file, "adapter.lora.alpha");
    file.extend(FLOAT.to_le_bytes());
    file.extend(0f32.to_le_bytes());

    let mut data = Vec::new();
    for (name, Update { a, b }) in updates {
        for (suffix, matrix) in [("lora_a", a), ("lora_b", b)] {
            put_text(&mut file, &format!("{name}.{suffix}"));
            file.extend(2u32.to_le_bytes());
            put_size(&mut file, matrix.columns);
            put_size(&mut file, matrix.rows());
            file.extend(TENSOR_OF_F32.to_le_bytes());
            put_size(&mut file, data.len());
            data.extend(matrix.values.iter().flat_map(|value| value.to_le_bytes()));
            pad(&mut data);
        }
    }
    pad(&mut file);
    file.extend(data);
    file
}

fn put_size(file: &mut Vec<u8>, size: usize) {
    file.extend((size as u64).to_le_bytes());
}

fn put_text(file: &mut Vec<u8>, text: &str) {
    put_size(file, text.len());
    file.extend(text.as_bytes());
}

fn pad(bytes: &mut Vec<u8>) {
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
}

impl BaseModel {
    /// Adds what the head of one file says. A large model is split over several.
    pub fn read_head(&mut self, file: impl Read) -> io::Result<()> {
        let mut file = Reader(file);
        if file.bytes()? != MAGIC || !matches!(file.number(4)?, 2 | 3) {
            return Err(malformed());
        }
        let tensors = file.number(8)?;
        for _ in 0..file.number(8)? {
            let key = file.text()?;
            match file.number(4)? as u32 {
                STRING if key == "general.architecture" => self.architecture = file.text()?,
                kind => self.settings.extend(file.setting(kind)?.map(|number| (key, number))),
            }
        }
        for _ in 0..tensors {
            let name = file.text()?;
            let shape = (0..file.number(4)?).map(|_| file.number(8).map(|size| size as usize));
            self.tensors.insert(name, shape.collect::<io::Result<_>>()?);
            // Its type and its offset.
            file.bytes::<12>()?;
        }
        Ok(())
    }
}

struct Reader<R>(R);

impl<R: Read> Reader<R> {
    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    fn number(&mut self, width: usize) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.0.read_exact(&mut bytes[..width]).map(|()| u64::from_le_bytes(bytes))
    }

    fn text(&mut self) -> io::Result<String> {
        // The longest is a chat template, or a whole tokenizer's JSON.
        let length = Some(self.number(8)?).filter(|length| *length < 1 << 27).ok_or_else(malformed)?;
        let mut bytes = Vec::new();
        self.0.by_ref().take(length).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// None unless it is a whole number or a list of them.
    fn setting(&mut self, kind: u32) -> io::Result<Option<u64>> {
        if kind != ARRAY {
            return self.item(kind);
        }
        let kind = self.number(4)? as u32;
        (0..self.number(8)?).try_fold(None, |largest, _| Ok(self.item(kind)?.max(largest)))
    }

    fn item(&mut self, kind: u32) -> io::Result<Option<u64>> {
        match kind {
            0 | 1 | 7 => self.number(1).map(Some),
            2 | 3 => self.number(2).map(Some),
            4 | 5 => self.number(4).map(Some),
            10 | 11 => self.number(8).map(Some),
            FLOAT => self.number(4).and(Ok(None)),
            12 => self.number(8).and(Ok(None)),
            STRING => self.text().and(Ok(None)),
            _ => Err(malformed()),
        }
    }
}

fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is not a GGUF file of version 2 or 3")
}
