//! The flags that shape a reply.

use chaski::ReplyOptions;

use crate::flags::non_negative;

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingFlags {
    /// The most tokens in a reply; -1 for no limit
    #[arg(short = 'n', long, alias = "predict", value_name = "N", default_value_t = -1, allow_negative_numbers = true)]
    n_predict: isize,

    /// Makes a sampled reply repeatable; -1 for a random seed
    #[arg(short, long, default_value_t = -1, allow_negative_numbers = true)]
    seed: i128,

    /// Higher is more varied; 0 always takes the likeliest token [default: 0, or 0.8 with --top-k, --top-p or --min-p]
    #[arg(long, alias = "temperature", value_name = "X", allow_negative_numbers = true)]
    temp: Option<f32>,

    /// Keep the N likeliest tokens; 0 for all [default: 40]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    top_k: Option<isize>,

    /// Keep the likeliest tokens whose probabilities add up to X [default: 0.95]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    top_p: Option<f32>,

    /// Keep the tokens with at least X times the likeliest one's probability [default: 0.05]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    min_p: Option<f32>,

    /// Divide the logits of recent tokens by X [default: 1]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    repeat_penalty: Option<f32>,

    /// Subtract X from the logits of recent tokens [default: 0]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    presence_penalty: Option<f32>,

    /// Subtract X from the logit of a recent token for each time that it came [default: 0]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    frequency_penalty: Option<f32>,

    /// How many tokens count as recent; -1 for all [default: 64]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    repeat_last_n: Option<isize>,

    /// Change a token's logit, as in 15043+1 or 15043-inf; may be given for several tokens
    #[arg(short, long, value_name = "TOKEN(+|-)BIAS", value_parser = parse_bias)]
    logit_bias: Vec<(u32, f32)>,

    /// Never let the model end its reply
    #[arg(long)]
    ignore_eos: bool,
}

impl SamplingFlags {
    pub fn options(&self) -> ReplyOptions {
        fn set<T>(
            options: ReplyOptions,
            value: Option<T>,
            setter: fn(ReplyOptions, T) -> ReplyOptions,
        ) -> ReplyOptions {
            value.into_iter().fold(options, setter)
        }
        let mut options = ReplyOptions::new().ignore_eos(self.ignore_eos);
        options = set(options, non_negative(self.n_predict), ReplyOptions::max_tokens);
        options = set(options, (self.seed != -1).then_some(self.seed as u64), ReplyOptions::seed);
        options = set(options, self.temp, ReplyOptions::temperature);
        options = set(options, self.top_k.map(|k| non_negative(k).unwrap_or(0)), ReplyOptions::top_k);
        options = set(options, self.top_p, ReplyOptions::top_p);
        options = set(options, self.min_p, ReplyOptions::min_p);
        options = set(options, self.repeat_penalty, ReplyOptions::repeat_penalty);
        options = set(options, self.presence_penalty, ReplyOptions::presence_penalty);
        options = set(options, self.frequency_penalty, ReplyOptions::frequency_penalty);
        let window = self.repeat_last_n.map(|n| non_negative(n).unwrap_or(usize::MAX));
        options = set(options, window, ReplyOptions::penalty_window);
        self.logit_bias.iter().fold(options, |options, &(token, bias)| options.logit_bias(token, bias))
    }
}

fn parse_bias(text: &str) -> Result<(u32, f32), &'static str> {
    let parts = text.find(['+', '-']).map(|sign| text.split_at(sign));
    let parsed = parts.and_then(|(token, bias)| Some((token.parse().ok()?, bias.parse().ok()?)));
    parsed.ok_or("write a token's id, a sign and a number, as in 15043+1")
}
