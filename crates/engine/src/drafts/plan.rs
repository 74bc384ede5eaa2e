//! Chooses the lengths of a step's drafts, for the most tokens in the least time.

use super::costs::Costs;

/// A token that is less likely to be kept is never drafted: its gain is within the error of the costs.
const LEAST_GAIN: f32 = 0.2;

/// What could be drafted for one reply.
#[derive(Default)]
pub struct Offer {
    /// For each token, the chance that the reply keeps it.
    gains: Vec<f32>,
    /// Whether each token takes a step of the draft model.
    needs_model: bool,
}

impl Offer {
    /// From each token's chance if those before it are right.
    pub fn new(chances: impl Iterator<Item = f32>, needs_model: bool, min_len: usize) -> Self {
        let (mut gains, mut gain) = (Vec::new(), 1.0);
        for chance in chances {
            gain *= chance;
            if gain < LEAST_GAIN && gains.len() >= min_len {
                break;
            }
            gains.push(gain);
        }
        Self { gains, needs_model }
    }

    pub fn needs_model(&self) -> bool {
        self.needs_model
    }

    /// The tokens that a reply alone would get for its time.
    pub fn rate(&self, costs: &Costs, min_len: usize) -> f32 {
        plan(std::slice::from_ref(self), costs, usize::MAX, min_len).rate
    }
}

pub struct Plan {
    /// One for each offer: zero, or at least the least length.
    pub lens: Vec<usize>,
    rate: f32,
}

/// The best plan for a step with a row for each offer, and up to `room` more.
pub fn plan(offers: &[Offer], costs: &Costs, room: usize, min_len: usize) -> Plan {
    let modelled = || offers.iter().filter(|offer| offer.needs_model);
    let deepest = modelled().map(|offer| offer.gains.len()).max().unwrap_or(0);
    let mut best = Plan { lens: vec![0; offers.len()], rate: offers.len() as f32 / costs.step(offers.len()) };
    // The draft model makes a token for all replies at once, so its cost goes by the longest of its drafts.
    for passes in 0..=deepest {
        let drafting = passes as f32 * costs.pass(modelled().count());
        let (mut lens, mut tokens, mut drafted) = (vec![0; offers.len()], offers.len() as f32, 0);
        while let Some((index, gains)) = likeliest(offers, &lens, passes, min_len)
            && drafted + gains.len() <= room
        {
            lens[index] += gains.len();
            (tokens, drafted) = (tokens + gains.iter().sum::<f32>(), drafted + gains.len());
            let rate = tokens / (costs.step(offers.len() + drafted) + drafting);
            if rate > best.rate {
                best = Plan { lens: lens.clone(), rate };
            }
        }
    }
    best
}

/// The offer whose next token is the likeliest to be kept, and the gains of as few tokens as it can grow by.
fn likeliest<'a>(offers: &'a [Offer], lens: &[usize], passes: usize, min_len: usize) -> Option<(usize, &'a [f32])> {
    let growths = offers.iter().zip(lens).enumerate().filter_map(|(index, (offer, &len))| {
        let end = min_len.max(len + 1);
        Some((index, offer.gains.get(len..end).filter(|_| !offer.needs_model || end <= passes)?))
    });
    growths.max_by(|(_, a), (_, b)| a[0].total_cmp(&b[0]))
}
