//! `chaski devices`.

use std::io::{self, Write};

use anyhow::Result;
use chaski_cpu::Isa;
use chaski_devices::{Api, DeviceChoice, Gpu, copy_bandwidth};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// Also measure how fast each GPU copies within its memory
    #[arg(long)]
    bandwidth: bool,

    /// Write JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<()> {
    let features = Vec::from_iter(Isa::available().iter().map(Isa::to_string));
    let mut devices =
        vec![json!({"device": "cpu", "kind": "cpu", "memory": chaski_cpu::total_memory(), "features": features})];
    let mut missing = serde_json::Map::new();
    for api in Api::ALL {
        match api.gpus() {
            Ok(gpus) => devices.extend(gpus.iter().map(|gpu| describe(gpu, args.bandwidth))),
            Err(cause) => _ = missing.insert(api.to_string(), cause.into()),
        }
    }
    match chaski_openvino::devices() {
        Ok(found) => devices.extend(found.iter().map(describe_openvino)),
        Err(cause) => _ = missing.insert("openvino".to_owned(), cause.to_string().into()),
    }
    let auto = DeviceChoice::Auto.gpu()?.map_or(DeviceChoice::Cpu, |gpu| gpu.name).to_string();

    let mut out = io::stdout().lock();
    if args.json {
        return Ok(writeln!(out, "{:#}", json!({"devices": devices, "missing": missing, "auto": auto}))?);
    }
    devices.iter().try_for_each(|device| writeln!(out, "{}", line(device)))?;
    missing
        .iter()
        .try_for_each(|(api, cause)| writeln!(out, "{api:12} none: {}", cause.as_str().unwrap_or_default()))?;
    Ok(writeln!(out, "\n--device auto takes {auto}.")?)
}

fn describe(gpu: &Gpu, measures: bool) -> Value {
    let info = gpu.info();
    let measured = measures.then(|| pollster::block_on(copy_bandwidth(&*gpu.device)));
    let warn = |cause: &_| tracing::warn!("the bandwidth of {gpu} cannot be measured: {cause}");
    let bandwidth = measured.and_then(|outcome| outcome.inspect_err(warn).ok());
    json!({
        "device": gpu.name.to_string(), "kind": info.kind.to_string(), "memory": info.memory,
        "features": Vec::from_iter(info.has_subgroups.then_some("subgroups")),
        "name": info.name, "driver": info.driver, "largest_binding": info.max_binding, "bandwidth": bandwidth,
    })
}

fn describe_openvino(device: &chaski_openvino::Device) -> Value {
    json!({
        "device": DeviceChoice::OpenVino(device.target).to_string(), "kind": device.target.plugin.to_string().to_lowercase(),
        "memory": null, "features": [], "name": device.name, "driver": format!("OpenVINO {}", device.version),
    })
}

fn line(device: &Value) -> String {
    let text = |field: &str| device[field].as_str().unwrap_or_default();
    let amount = |field: &str, unit: f64| device[field].as_f64().map(|amount| amount / unit);
    let memory = amount("memory", f64::from(1 << 30)).map_or("?".to_owned(), |gibibytes| format!("{gibibytes:.1} GiB"));
    let features = device["features"].as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned);
    let binding =
        amount("largest_binding", f64::from(1 << 20)).map(|mebibytes| format!("bindings of {mebibytes:.0} MiB"));
    let bandwidth = amount("bandwidth", 1e9).map(|gigabytes| format!("{gigabytes:.1} GB/s"));
    let features = Vec::from_iter(features.chain(binding).chain(bandwidth)).join(", ");
    let about = Vec::from_iter([text("name"), text("driver"), &features].into_iter().filter(|part| !part.is_empty()));
    format!("{:12} {:10} {memory:>9}  {}", text("device"), text("kind"), about.join("; "))
}
