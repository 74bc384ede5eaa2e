//! Which layers attend to the whole past, and which only to a window or a state.

use super::Result;
use super::architecture::Windows;
use super::config::Config;
use super::json::Object;

pub const WINDOW: &str = "attention.sliding_window";
pub const PATTERN: &str = "attention.sliding_window_pattern";

/// For each layer, whether `layer_types` calls it `local`. `None` if there is no such list.
pub fn listed(fields: &Object, layers: u32, local: &str) -> Result<Option<Vec<bool>>> {
    let Some(types) = fields.optional::<Vec<String>>("layer_types")? else { return Ok(None) };
    if types.len() != layers as usize {
        return Err(fields.damaged(format!("\"layer_types\" lists {} layers instead of {layers}", types.len())));
    }
    match types.iter().find(|&name| name != local && name != "full_attention") {
        Some(name) => Err(fields.unsupported(format!("a layer of type {name:?}"))),
        None => Ok(Some(types.iter().map(|name| name == local).collect())),
    }
}

/// All layers but the last of every `period`.
pub fn periodic(layers: u32, period: u32) -> Vec<bool> {
    (1..=layers).map(|number| !number.is_multiple_of(period)).collect()
}

pub fn record_windows(config: &mut Config) -> Result<()> {
    let (fields, layers, windows) = (&config.fields, config.layers, config.architecture.windows);
    if windows == Windows::None || windows == Windows::Upper && !fields.flag("use_sliding_window")? {
        return Ok(());
    }
    let sliding = match (listed(fields, layers, "sliding_attention")?, windows) {
        (Some(sliding), _) => sliding,
        (None, Windows::Upper) => {
            let first = fields.get("max_window_layers")?;
            (0..layers).map(|layer| layer >= first).collect()
        }
        (None, Windows::Periodic) => periodic(layers, fields.size("sliding_window_pattern", u32::MAX)? as u32),
        (None, _) => vec![true; layers as usize],
    };
    if let Some(window) = fields.count("sliding_window", u32::MAX)?.filter(|_| sliding.contains(&true)) {
        config.keys.extend([(WINDOW, window.into()), (PATTERN, sliding.clone().into())]);
        config.is_local = sliding;
    }
    Ok(())
}
