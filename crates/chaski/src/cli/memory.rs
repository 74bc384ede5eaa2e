//! How much memory a model may take.

/// Within the limits of a container and of `ulimit`.
pub fn free() -> usize {
    chaski_cpu::free_memory().try_into().unwrap_or(usize::MAX)
}

/// Reads a flag's value as bytes.
pub fn size(text: &str) -> Result<usize, &'static str> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = match &*unit.to_ascii_uppercase() {
        "B" => Some(0),
        "K" | "KB" | "KIB" => Some(1),
        "" | "M" | "MB" | "MIB" => Some(2),
        "G" | "GB" | "GIB" => Some(3),
        "T" | "TB" | "TIB" => Some(4),
        _ => None,
    };
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024f64.powi(power));
    bytes.filter(|&bytes| bytes >= 1.0).map(|bytes| bytes as usize).ok_or("write a size such as 512M or 1.5G")
}
