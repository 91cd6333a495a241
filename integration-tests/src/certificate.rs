use std::path::{Path, PathBuf};
use std::process::Command;

/// A certificate for 127.0.0.1 and its key, from an authority that is made for it.
pub struct Certificate {
    pub authority: PathBuf,
    pub chain: PathBuf,
    pub key: PathBuf,
}

impl Certificate {
    pub fn make(folder: &Path) -> Self {
        for own in [
            "-subj /CN=authority -keyout authority.key -out authority.pem",
            "-subj /CN=server -keyout key.pem -out chain.pem -CA authority.pem -CAkey authority.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        ] {
            let arguments = format!("req -x509 -newkey rsa:2048 -noenc -days 2 {own}");
            let mut openssl = Command::new("openssl");
            let output = openssl
                .args(arguments.split(' '))
                .current_dir(folder)
                .output();
            assert!(output.as_ref().unwrap().status.success(), "{output:?}");
        }
        Self {
            authority: folder.join("authority.pem"),
            chain: folder.join("chain.pem"),
            key: folder.join("key.pem"),
        }
    }
}
