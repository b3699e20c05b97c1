//! Files and folders that only this user can read: backups, plans, the audit log and receipts.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::Path;

/// Opens a file. If that creates it, it is private.
pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    let is_new = !path.exists();
    let file = options.open(path)?;
    if is_new && path.is_file() {
        restrict(path)?;
    }
    Ok(file)
}

/// Creates a private folder and those above it, unless it exists.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let is_new = !path.exists();
    builder.recursive(true).create(path)?;
    if is_new {
        restrict(path)?;
    }
    Ok(())
}

/// Does nothing, since the mode that a file is created with has made it private.
#[cfg(unix)]
pub fn restrict(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Replaces the access that a new, still empty file or folder has inherited with that of its owner alone.
#[cfg(windows)]
#[allow(
    unsafe_code,
    reason = "the standard library cannot set an access control list"
)]
pub fn restrict(path: &Path) -> io::Result<()> {
    use std::os::windows::ffi::OsStrExt;
    use std::ptr::null_mut;

    use windows_sys::Win32::Foundation::LocalFree;
    use windows_sys::Win32::Security::Authorization::{
        ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
    };
    use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, SetFileSecurityW};

    // Protected from inheritance, with full access for the owner, also to what a folder will hold.
    let rules = windows_sys::w!("D:P(A;OICI;FA;;;OW)");
    let name = Vec::from_iter(path.as_os_str().encode_wide().chain([0]));
    let mut descriptor = null_mut();
    // SAFETY: both strings end in a zero, and the descriptor is used only between its allocation and its
    // release.
    unsafe {
        if ConvertStringSecurityDescriptorToSecurityDescriptorW(
            rules,
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        ) == 0
        {
            return Err(io::Error::last_os_error());
        }
        let result = match SetFileSecurityW(name.as_ptr(), DACL_SECURITY_INFORMATION, descriptor) {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        };
        LocalFree(descriptor);
        result
    }
}
