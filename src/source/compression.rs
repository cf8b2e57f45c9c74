//! Reading gzip, zstd, xz and bzip2, as far as they go.

use std::io::{self, BufRead, Read, Write};

use lzma_rust2::{Action, Status, XzStream};

/// Bytes at the start of a file that show how it is compressed.
pub const MARK_LEN: usize = 10;
/// The largest window that zstd has on this machine, as `zstd --long` writes it. Only the part that gets filled takes memory.
const ZSTD_WINDOW_BITS: u32 = if usize::BITS > 32 { 31 } else { 30 };
/// The same for xz, in KiB. It allows the largest dictionary that `xz` writes.
const XZ_MEMORY: u32 = 2 << 20;

/// The error for other bytes behind a whole stream. No decoder gives this kind.
const NO_STREAM: io::ErrorKind = io::ErrorKind::NotFound;

/// A compressed stream's bytes.
pub type Input<'a> = Box<dyn BufRead + 'a>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Codec {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, 0x08, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [b'B', b'Z', b'h', b'1'..=b'9', block @ ..] if block.starts_with(b"1AY&SY") => Some(Self::Bzip2),
            _ => None,
        }
    }

    /// The content of all the streams in `input`, one after another. Zeros after a stream are padding.
    pub fn decode<'a>(self, input: Input<'a>) -> impl Read + use<'a> {
        Streams { codec: self, state: State::Before(input) }
    }
}

/// The decoder of one stream.
enum State<'a> {
    Before(Input<'a>),
    Gzip(Box<flate2::bufread::GzDecoder<Input<'a>>>),
    Zstd(zstd::Decoder<'static, Input<'a>>),
    Xz(Box<XzStream>, Input<'a>),
    Bzip2(bzip2::bufread::BzDecoder<Input<'a>>),
    Done,
}

struct Streams<'a> {
    codec: Codec,
    state: State<'a>,
}

impl<'a> Streams<'a> {
    /// Starts on the next stream, if there is one.
    fn next_stream(&mut self) -> io::Result<State<'a>> {
        let is_first = matches!(self.state, State::Before(_));
        let mut input = match std::mem::replace(&mut self.state, State::Done) {
            State::Before(input) | State::Xz(_, input) => input,
            State::Gzip(decoder) => decoder.into_inner(),
            State::Zstd(decoder) => decoder.finish(),
            State::Bzip2(decoder) => decoder.into_inner(),
            State::Done => return Ok(State::Done),
        };
        loop {
            match input.fill_buf()? {
                [] => return Ok(State::Done),
                bytes @ [0, ..] => {
                    let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
                    input.consume(zeros);
                }
                bytes if bytes.len() >= MARK_LEN && Codec::of(bytes).is_none() && !is_first => {
                    return Err(NO_STREAM.into());
                }
                _ => break,
            }
        }
        Ok(match self.codec {
            Codec::Gzip => State::Gzip(flate2::bufread::GzDecoder::new(input).into()),
            Codec::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
                decoder.window_log_max(ZSTD_WINDOW_BITS)?;
                State::Zstd(decoder)
            }
            Codec::Xz => State::Xz(XzStream::new_mem_limit(false, XZ_MEMORY).into(), input),
            Codec::Bzip2 => State::Bzip2(bzip2::bufread::BzDecoder::new(input)),
        })
    }
}

impl Read for Streams<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = match &mut self.state {
                State::Before(_) => 0,
                State::Gzip(decoder) => decoder.read(buffer)?,
                State::Zstd(decoder) => decoder.read(buffer)?,
                State::Xz(decoder, input) => read_xz(decoder, input, buffer)?,
                State::Bzip2(decoder) => decoder.read(buffer)?,
                State::Done => return Ok(0),
            };
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            }
            self.state = self.next_stream()?;
        }
    }
}

fn read_xz(decoder: &mut XzStream, input: &mut Input<'_>, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        let step = decoder.process(input.fill_buf()?, buffer, Action::Run)?;
        input.consume(step.bytes_consumed);
        if step.bytes_produced > 0 || step.status == Status::StreamEnd {
            return Ok(step.bytes_produced);
        } else if step.bytes_consumed == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}

/// How packed content ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Whole,
    /// What was unpacked has passed its check, but what follows is no stream.
    BeforeJunk,
    Cut,
    /// Bytes were changed, so even what was unpacked may be wrong.
    Corrupt,
}

/// Writes as much as `content` gives. Only a failed write is an error.
pub fn drain(content: &mut dyn Read, out: &mut dyn Write) -> io::Result<Ending> {
    // Small, because a read that fails loses what it had decoded.
    let mut buffer = [0; 8192];
    loop {
        match content.read(&mut buffer) {
            Ok(0) => return Ok(Ending::Whole),
            Ok(len) => out.write_all(&buffer[..len])?,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(Ending::Cut),
            Err(error) if error.kind() == NO_STREAM => return Ok(Ending::BeforeJunk),
            Err(_) => return Ok(Ending::Corrupt),
        }
    }
}
