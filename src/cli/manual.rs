//! Shell completions and the man page, both made from the commands' own definitions.

use std::io;

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use super::{Status, output};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kafkafs-offline completions bash > ~/.local/share/bash-completion/completions/kafkafs-offline
  kafkafs-offline completions fish > ~/.config/fish/completions/kafkafs-offline.fish")]
pub struct CompletionsArgs {
    /// The shell to write for
    shell: Shell,
}

/// Print the man page
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kafkafs-offline man | man -l -
  kafkafs-offline man > /usr/local/share/man/man1/kafkafs-offline.1")]
pub struct ManArgs {}

pub(super) fn completions(args: &CompletionsArgs, mut cli: Command) -> anyhow::Result<Status> {
    let (name, mut script) = (cli.get_name().to_owned(), Vec::new());
    clap_complete::generate(args.shell, &mut cli, name, &mut script);
    output::print(&String::from_utf8(script)?)?;
    Ok(Status::Clean)
}

/// One page, with a section for each command.
pub(super) fn man(cli: Command) -> anyhow::Result<Status> {
    let mut cli = cli.disable_help_subcommand(true);
    cli.build();
    let mut page = Vec::new();
    let top = Man::new(cli.clone());
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    let mut page = String::from_utf8(page)? + &body(&cli)?;
    for command in cli.get_subcommands() {
        let section = body(command)?.replace(".SH ", ".SS ");
        page += &format!(".SH \"{}\"\n{section}", command.get_name().to_uppercase());
    }
    output::print(&page)?;
    Ok(Status::Clean)
}

fn body(command: &Command) -> io::Result<String> {
    let (man, mut roff) = (Man::new(command.clone()), Vec::new());
    man.render_synopsis_section(&mut roff)?;
    man.render_description_section(&mut roff)?;
    man.render_options_section(&mut roff)?;
    let examples = command.get_after_help().unwrap_or_default().to_string();
    let examples = examples.trim_start_matches("Examples:\n");
    let examples = examples.replace('\\', "\\e").replace('-', "\\-");
    let roff = String::from_utf8_lossy(&roff);
    Ok(format!("{roff}.SH EXAMPLES\n.nf\n{examples}\n.fi\n"))
}
