#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| kafkafs_offline::fuzzing::carve(data));
