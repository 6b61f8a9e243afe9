//! The `kafkafs-offline` command.

fn main() -> std::process::ExitCode {
    kafkafs_offline::main()
}
