//! Generates the client from the files that `stockade proto export` wrote to `STOCKADE_PROTO`.

use std::{env, error::Error, path::PathBuf, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=STOCKADE_PROTO");
    let proto = env::var("STOCKADE_PROTO")?;
    println!("cargo::rerun-if-changed={proto}");
    let descriptors = PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin");
    let protoc = Command::new(env::var("PYTHON")?)
        .args(["-m", "grpc_tools.protoc", "--include_imports", "-I", &proto])
        .arg(format!("--descriptor_set_out={}", descriptors.display()))
        .arg("stockade/v1/attach.proto")
        .status()?;
    if !protoc.success() {
        return Err("protoc failed".into());
    }
    tonic_prost_build::configure()
        .build_server(false)
        .file_descriptor_set_path(descriptors)
        .skip_protoc_run()
        .compile_protos(&["stockade/v1/attach.proto"], &[&proto])?;
    Ok(())
}
