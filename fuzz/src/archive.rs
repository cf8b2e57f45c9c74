//! Archives and images, with every member that they seem to have.

use std::io::{Cursor, Write};

use sqlite_rescue::{ErrorKind, RecoveryOptions, inspect};
use sqlite_rescue_testkit::Files;
use zip::CompressionMethod::{Bzip2, Deflated, Stored, Xz, Zstd};
use zip::write::SimpleFileOptions;

use crate::bases;

/// Members that are opened, of an archive that has several databases.
const MOST_MEMBERS: usize = 4;

fn zip(files: &Files, method: zip::CompressionMethod) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files.named() {
        writer.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let pack = |files: &Files| {
        let parts = files.named().chain(files.named()).map(|(_, bytes)| [&[0; 1024], bytes].concat());
        let (image, nested) = (parts.collect::<Vec<_>>().concat(), zip(&Files::single(&files.tar_gz()), Stored));
        [files.tar(), files.tar_gz(), image, nested]
            .into_iter()
            .chain([Stored, Deflated, Bzip2, Xz, Zstd].map(|it| zip(files, it)))
    };
    bases::small().iter().take(4).flat_map(pack).collect()
}

/// Each gives an answer or a refusal, and nothing appears beside the archive.
pub fn run(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let (mut paths, options) = (vec![Files::single(bytes).write(folder.path())], RecoveryOptions::default());
    for _ in 0..=MOST_MEMBERS {
        let Some(Err(error)) = paths.pop().map(|path| inspect(&path, &options, &())) else { continue };
        let is_refusal = matches!(error.kind(), ErrorKind::NotADatabase | ErrorKind::Limit | ErrorKind::Refused);
        assert!(is_refusal || !error.choices().is_empty(), "{:?}: {error}", error.kind());
        assert!(error.choices().iter().all(|path| path.starts_with(folder.path())));
        paths.extend_from_slice(error.choices());
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
