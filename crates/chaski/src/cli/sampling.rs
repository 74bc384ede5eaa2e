//! The flags that shape a reply.

use chaski::ReplyOptions;
use chaski_api::{Integer, SamplerOrder, SamplingFields};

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

    /// Higher is more varied; 0 always takes the likeliest token [default: 0.8, but `run` has 0 unless a filter
    /// such as --top-k, --dynatemp-range or --mirostat is given]
    #[arg(long, alias = "temperature", value_name = "X", allow_negative_numbers = true)]
    temp: Option<f32>,

    /// Let the temperature move by up to X either way, upwards as the model is less sure [default: 0]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    dynatemp_range: Option<f32>,

    /// Above 1 keeps a dynamic temperature nearer to its lowest [default: 1]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    dynatemp_exp: Option<f32>,

    /// Keep the N likeliest tokens; 0 for all [default: 40]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    top_k: Option<i128>,

    /// Keep the likeliest tokens whose probabilities add up to X [default: 0.95]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    top_p: Option<f32>,

    /// Keep the tokens with at least X times the likeliest one's probability [default: 0.05]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    min_p: Option<f32>,

    /// Keep the tokens whose surprise is nearest to the entropy, until their probabilities pass X [default: 1]
    #[arg(long, alias = "typical-p", value_name = "X", allow_negative_numbers = true)]
    typical: Option<f32>,

    /// Keep the logits within X standard deviations of the highest; -1 for all [default: -1]
    #[arg(long, alias = "top-nsigma", value_name = "X", allow_negative_numbers = true)]
    top_n_sigma: Option<f32>,

    /// The chance that XTC removes the likeliest tokens from a draw [default: 0]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    xtc_probability: Option<f32>,

    /// Of the tokens with a probability of at least X, XTC leaves only the least likely [default: 0.1]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    xtc_threshold: Option<f32>,

    /// The fewest tokens that --typical, --top-p, --min-p and XTC may leave [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    min_keep: Option<usize>,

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
    repeat_last_n: Option<i128>,

    /// Subtract X from the logit of a token that would continue a repeat of earlier text (DRY) [default: 0]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    dry_multiplier: Option<f32>,

    /// Multiply DRY's penalty by X for each further token of the repeat [default: 1.75]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    dry_base: Option<f32>,

    /// How long a repeat may get before DRY acts [default: 2]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    dry_allowed_length: Option<usize>,

    /// How many tokens DRY searches; -1 for all [default: 64]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    dry_penalty_last_n: Option<i128>,

    /// A text that a repeat cannot reach back over, or none; may be given several times [default: \n : " *]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    dry_sequence_breaker: Vec<String>,

    /// Use Mirostat 1 or 2 in place of the penalties and filters [default: 0]
    #[arg(long, value_name = "0|1|2", value_parser = clap::value_parser!(u8).range(..=2))]
    mirostat: Option<u8>,

    /// The surprise that Mirostat aims for, in bits (tau) [default: 5]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    mirostat_ent: Option<f32>,

    /// Mirostat's learning rate (eta) [default: 0.1]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    mirostat_lr: Option<f32>,

    /// The stages to run, in order [default: penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature]
    #[arg(long, value_name = "NAME;...")]
    samplers: Option<String>,

    /// The same, with a letter for each [default: edskypmxt]
    #[arg(long, alias = "sampling-seq", value_name = "LETTERS", overrides_with = "samplers")]
    sampler_seq: Option<String>,

    /// Change a token's logit, as in 15043+1 or 15043-inf; may be given for several tokens
    #[arg(short, long, value_name = "TOKEN(+|-)BIAS", value_parser = parse_bias)]
    logit_bias: Vec<(u32, f32)>,

    /// Never let the model end its reply
    #[arg(long)]
    ignore_eos: bool,
}

impl SamplingFlags {
    pub fn options(&self) -> ReplyOptions {
        ReplyOptions::from_fields(self.fields(), self.max_tokens())
    }

    pub fn max_tokens(&self) -> Option<usize> {
        non_negative(self.n_predict)
    }

    pub fn fields(&self) -> SamplingFields {
        let names = self.samplers.as_ref().map(|names| names.split_terminator(';').map(Into::into).collect());
        SamplingFields {
            seed: Some(Integer(self.seed)),
            temperature: self.temp,
            dynatemp_range: self.dynatemp_range,
            dynatemp_exponent: self.dynatemp_exp,
            top_k: self.top_k.map(Integer),
            top_p: self.top_p,
            min_p: self.min_p,
            typical_p: self.typical,
            top_n_sigma: self.top_n_sigma,
            xtc_probability: self.xtc_probability,
            xtc_threshold: self.xtc_threshold,
            min_keep: self.min_keep.map(Integer::from),
            repeat_last_n: self.repeat_last_n.map(Integer),
            repeat_penalty: self.repeat_penalty,
            presence_penalty: self.presence_penalty,
            frequency_penalty: self.frequency_penalty,
            dry_multiplier: self.dry_multiplier,
            dry_base: self.dry_base,
            dry_allowed_length: self.dry_allowed_length.map(Integer::from),
            dry_penalty_last_n: self.dry_penalty_last_n.map(Integer),
            dry_sequence_breakers: self.breakers(),
            mirostat: self.mirostat.map(|version| Integer(version.into())),
            mirostat_tau: self.mirostat_ent,
            mirostat_eta: self.mirostat_lr,
            samplers: names.map(SamplerOrder::Names).or(self.sampler_seq.clone().map(SamplerOrder::Letters)),
            ignore_eos: Some(self.ignore_eos),
            logit_bias: Some(self.logit_bias.iter().copied().collect()),
        }
    }

    fn breakers(&self) -> Option<Vec<String>> {
        let since_none = self.dry_sequence_breaker.rsplit(|text| text == "none").next()?;
        let unescaped = since_none.iter().map(|text| text.replace("\\n", "\n").replace("\\t", "\t"));
        (!self.dry_sequence_breaker.is_empty()).then(|| unescaped.collect())
    }
}

fn parse_bias(text: &str) -> Result<(u32, f32), &'static str> {
    let parts = text.find(['+', '-']).map(|sign| text.split_at(sign));
    let parsed = parts.and_then(|(token, bias)| Some((token.parse().ok()?, bias.parse().ok()?)));
    parsed.ok_or("write a token's id, a sign and a number, as in 15043+1")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    #[command(args_override_self = true)]
    struct Command {
        #[command(flatten)]
        flags: SamplingFlags,
    }

    fn assert_means(flags: &str, options: ReplyOptions) {
        let command = Command::try_parse_from(format!("run -s 1 --ignore-eos -l 7-inf {flags}").split_whitespace());
        let options = options.seed(1).ignore_eos(true).logit_bias(7, f32::NEG_INFINITY);
        assert_eq!(format!("{:?}", command.unwrap().flags.options()), format!("{options:?}"), "{flags}");
    }

    #[test]
    fn each_flag_is_a_reply_option() {
        let new = ReplyOptions::new;
        assert_means("--dynatemp-range 1 --dynatemp-exp 2", new().dynatemp_range(1.0).dynatemp_exponent(2.0));
        assert_means("--typical-p 0.5 --top-nsigma 2 --min-keep 3", new().typical_p(0.5).top_n_sigma(2.0).min_keep(3));
        assert_means("--xtc-probability 1 --xtc-threshold 0.2", new().xtc_probability(1.0).xtc_threshold(0.2));
        assert_means("--dry-multiplier 1 --dry-base 2", new().dry_multiplier(1.0).dry_base(2.0));
        assert_means("--dry-allowed-length 3 --dry-penalty-last-n 4", new().dry_allowed_length(3).dry_window(4));
        assert_means("--mirostat 2 --mirostat-ent 3", new().mirostat(2).mirostat_tau(3.0));
        assert_means("--mirostat-lr 0.5 -n 4", new().mirostat_eta(0.5).max_tokens(4));
        assert_means("--sampler-seq kt --samplers temp;top_k", new().samplers(["temp", "top_k"]));
    }

    #[test]
    fn breakers_add_up_from_the_last_none() {
        let flags =
            |texts: &[&str]| String::from_iter(texts.iter().map(|text| format!(" --dry-sequence-breaker {text}")));
        assert_means(&flags(&["a", "none", r"\n", "->"]), ReplyOptions::new().dry_sequence_breakers(["\n", "->"]));
        assert_means(&flags(&["none"]), ReplyOptions::new().dry_sequence_breakers([""; 0]));
    }
}
