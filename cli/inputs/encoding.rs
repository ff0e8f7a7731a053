//! The flag of every command that reads a file.

use callboard_workspace::text_file::Encoding;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub(crate) struct EncodingFlag {
    /// The encoding of files with no byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = parse)]
    pub encoding: Option<Encoding>,
}

fn parse(name: &str) -> Result<Encoding, String> {
    name.parse::<Encoding>().map_err(|error| error.help.clone().unwrap_or_default())
}
