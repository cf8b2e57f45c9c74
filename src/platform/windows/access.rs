//! Who may read a file that we create. A volume without access lists refuses each change, and the file is left as it is.

use std::fs::{self, File, Metadata};
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{
    ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, GENERIC_READ, GENERIC_WRITE, LocalFree,
};
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetFileSecurityW, OBJECT_SECURITY_INFORMATION, OWNER_SECURITY_INFORMATION,
    SetFileSecurityW,
};
use windows_sys::Win32::Storage::FileSystem::DELETE;

use super::wide;

/// Full access for the owner, the system and administrators, also to what is made inside; nothing is inherited.
const PRIVATE: &str = "D:P(A;OICI;FA;;;OW)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)";

/// Creates a file that is no more open than `like`.
pub fn create_like(path: &Path, like: Option<&Path>, _ordinary: &File) -> io::Result<()> {
    File::create_new(path)?;
    // The model's list may let us do no more than read.
    let is_usable = || File::options().access_mode(GENERIC_READ | GENERIC_WRITE | DELETE).open(path).is_ok();
    if like.is_some_and(|like| !(copy(DACL_SECURITY_INFORMATION, like, path) == Some(true) && is_usable())) {
        make_private(path);
    }
    Ok(())
}

/// Creates a folder that only its owner and administrators can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path).map(|()| make_private(path))
}

/// Gives `path` the access list of the model, and its owner if this user may. False if the list cannot be given: it
/// alone decides who can use the file.
pub fn copy_access(model_path: &Path, _model: &Metadata, path: &Path) -> io::Result<bool> {
    let has_list = copy(DACL_SECURITY_INFORMATION, model_path, path) != Some(false);
    copy(OWNER_SECURITY_INFORMATION, model_path, path);
    Ok(has_list)
}

/// Whether the part was copied; `None` if the volume has no such thing.
fn copy(part: OBJECT_SECURITY_INFORMATION, from: &Path, to: &Path) -> Option<bool> {
    let (from, to, mut bytes) = (wide(from), wide(to), 0);
    // SAFETY: the paths end in a NUL. The first call only counts, and the buffer is aligned and at least that large.
    let is_copied = unsafe {
        GetFileSecurityW(from.as_ptr(), part, ptr::null_mut(), 0, &mut bytes);
        let mut descriptor = vec![0u64; (bytes as usize).div_ceil(size_of::<u64>())];
        bytes > 0
            && GetFileSecurityW(from.as_ptr(), part, descriptor.as_mut_ptr().cast(), bytes, &mut bytes) != 0
            && SetFileSecurityW(to.as_ptr(), part, descriptor.as_mut_ptr().cast()) != 0
    };
    let lacks_lists = |code| [ERROR_NOT_SUPPORTED, ERROR_INVALID_FUNCTION].contains(&(code as u32));
    (is_copied || !io::Error::last_os_error().raw_os_error().is_some_and(lacks_lists)).then_some(is_copied)
}

fn make_private(path: &Path) {
    let (text, path, mut descriptor) = (wide(PRIVATE), wide(path), ptr::null_mut());
    // SAFETY: both texts end in a NUL, and the descriptor that Windows allocates is freed after its one use.
    unsafe {
        let parse = ConvertStringSecurityDescriptorToSecurityDescriptorW;
        if parse(text.as_ptr(), SDDL_REVISION_1, &mut descriptor, ptr::null_mut()) != 0 {
            SetFileSecurityW(path.as_ptr(), DACL_SECURITY_INFORMATION, descriptor);
            LocalFree(descriptor);
        }
    }
}
