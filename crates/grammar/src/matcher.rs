//! Following a constraint through one reply.

use std::sync::Arc;

use chaski_text::Token;
use chaski_text::reply::Sign;
use llguidance::Logger;
use llguidance::api::GrammarInit;
use llguidance::earley::Parser;
use llguidance::earley::lexerspec::LexerSpec;
use llguidance::toktrie::{InferenceCapabilities, Recognizer, SimpleVob};

use crate::error::catch_panic;
use crate::limits::{Effort, REGEX_FUEL};
use crate::references::{self, References};
use crate::regexes::out_of_fuel;
use crate::vocabulary::Vocabulary;
use crate::{Error, Result, markers};

/// How many readings are followed at once. Dropping one can only forbid more.
const READINGS: usize = 8;

/// A constraint, and how far one reply has come in it. Clones share no state.
pub struct Matcher {
    vocabulary: Arc<Vocabulary>,
    references: Arc<References>,
    effort: Effort,
    /// One parser, unless a token has matched both as text and by a negated reference. None after a failure.
    readings: Vec<Parser>,
}

impl Matcher {
    pub(crate) fn new(
        vocabulary: &Arc<Vocabulary>,
        grammar: GrammarInit,
        references: References,
        effort: Effort,
    ) -> Result<Self> {
        if let GrammarInit::Internal(_, lexer) = &grammar {
            catch_panic(|| check_first_bytes(lexer, effort))??;
        }
        let (quiet, no_skipping) = (Logger::new(0, 0), InferenceCapabilities::default());
        let made = vocabulary.factory.create_parser_from_init_ext(grammar, quiet, no_skipping, effort.parser_limits());
        let readings = vec![made.map_err(Error::too_complex)?.parser];
        let mut matcher = Self { vocabulary: vocabulary.clone(), references: Arc::new(references), effort, readings };
        // The first mask is often the dearest. The parser remembers it, and a constraint that fails here never starts.
        matcher.guarded(Self::allowed)?;
        Ok(matcher)
    }

    /// Sets to minus infinity the logits of the tokens that may not come next, and any beyond the vocabulary.
    pub fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        let allowed = self.guarded(Self::allowed)?;
        let words = allowed.as_slice().iter().copied().chain(std::iter::repeat(0));
        for (logits, word) in logits.chunks_mut(32).zip(words) {
            match word {
                0 => logits.fill(f32::NEG_INFINITY),
                u32::MAX => {}
                _ => (0..)
                    .zip(logits)
                    .filter(|(bit, _)| word >> bit & 1 == 0)
                    .for_each(|(_, logit)| *logit = f32::NEG_INFINITY),
            }
        }
        Ok(())
    }

    /// Moves past a token. One that the mask forbids is an error. Neither that nor an end token changes anything.
    pub fn accept(&mut self, token: Token) -> Result<()> {
        self.guarded(|matcher| {
            if !matcher.vocabulary.tokenizer.end_of_generation().contains(&token) {
                return matcher.advance(token);
            }
            matcher.readings.iter_mut().any(Parser::is_accepting).then_some(()).ok_or(Error::Forbidden(token))
        })
    }

    /// Whether these may come next, however they are cut into tokens.
    pub fn allows_signs(&mut self, signs: &[Sign]) -> Result<bool> {
        let bytes = markers::spelling(signs);
        self.guarded(|matcher| Ok(matcher.readings.iter_mut().any(|parser| takes(parser, &bytes))))
    }

    /// Moves past them if they may, and says whether it did.
    pub fn accept_signs(&mut self, signs: &[Sign]) -> Result<bool> {
        if !self.allows_signs(signs)? {
            return Ok(false);
        }
        let bytes = markers::spelling(signs);
        self.guarded(|matcher| {
            matcher.readings.retain_mut(|parser| takes(parser, &bytes));
            // The token matters only to Lark's references, which are not signs.
            let mut applied = matcher.readings.iter_mut().map(|parser| parser.apply_token(&bytes, 0));
            applied.try_for_each(|outcome| outcome.map(drop).map_err(Error::too_complex)).map(|()| true)
        })
    }

    fn allowed(&mut self) -> Result<SimpleVob> {
        let Self { vocabulary, references, effort, readings } = self;
        let mut allowed = vocabulary.trie().alloc_token_set();
        let mut named = allowed.clone();
        references.named.iter().for_each(|range| named.allow_range(range.clone()));
        let mut may_end = false;
        for parser in readings {
            let before = parser.stats().clone();
            allowed.or_minus(&parser.compute_bias(&*vocabulary.factory.slicer(), &[]), &named);
            for run in references.runs.iter().filter(|run| takes_by_reference(parser, run.start)) {
                allowed.allow_range(run.start..=run.end - 1);
            }
            may_end |= parser.is_accepting();
            check(parser)?;
            if !effort.allows(&parser.stats().delta(&before)) {
                return Err(Error::too_complex("the text can be read in too many ways"));
            }
        }
        allowed.and(&vocabulary.matchable);
        vocabulary.tokenizer.end_of_generation().iter().for_each(|&end| allowed.set(end as usize, may_end));
        if allowed.is_zero() { Err(Error::DeadEnd) } else { Ok(allowed) }
    }

    fn advance(&mut self, token: Token) -> Result<()> {
        let Self { vocabulary, references, readings, .. } = self;
        if !vocabulary.is_matchable(token) {
            return Err(Error::Forbidden(token));
        }
        let (text, spelling) = (vocabulary.trie().decode_raw(&[token]), references::spelling(token));
        let mut moves = Vec::new();
        for parser in readings.iter_mut() {
            let by_reference = !references.runs.is_empty() && takes_by_reference(parser, token);
            let as_text = !references.names(token) && parser.validate_tokens(&[token]) == 1;
            check(parser)?;
            moves.push(Vec::from_iter(
                by_reference.then_some(&spelling[..]).into_iter().chain(as_text.then_some(&text[..])),
            ));
        }
        if moves.iter().all(Vec::is_empty) {
            return Err(Error::Forbidden(token));
        }
        let forks = std::mem::take(readings).into_iter().zip(moves);
        let forks = forks.flat_map(|(parser, moves)| std::iter::repeat_n(parser, moves.len()).zip(moves));
        let advanced = forks.take(READINGS).map(|(mut parser, bytes)| parser.apply_token(bytes, token).map(|_| parser));
        *readings = advanced.collect::<Result<_, _>>().map_err(Error::too_complex)?;
        Ok(())
    }

    /// A parser that has panicked is in no state to go on.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        catch_panic(|| work(self)).inspect_err(|_| self.readings.clear())?
    }
}

impl Clone for Matcher {
    fn clone(&self) -> Self {
        // Plain clones share their lexer, so one could use up the limits of the others.
        let readings = self.readings.iter().map(Parser::deep_clone).collect();
        Self { vocabulary: self.vocabulary.clone(), references: self.references.clone(), effort: self.effort, readings }
    }
}

/// llguidance tries every first byte with no limit on the work, and proving that nothing can follow one may take
/// hours. So the same is tried here first, within the limit.
fn check_first_bytes(lexer: &LexerSpec, effort: Effort) -> Result<()> {
    let mut automaton = lexer.to_regex_vec(&mut effort.parser_limits()).map_err(Error::too_complex)?;
    automaton.set_fuel(REGEX_FUEL);
    let start = automaton.initial_state(&lexer.all_lexemes());
    (0..=u8::MAX).for_each(|byte| _ = automaton.transition(start, byte));
    if automaton.has_error() { Err(out_of_fuel()) } else { Ok(()) }
}

fn takes_by_reference(parser: &mut Parser, token: Token) -> bool {
    takes(parser, &references::spelling(token))
}

fn takes(parser: &mut Parser, bytes: &[u8]) -> bool {
    parser.with_recognizer(|recognizer| {
        recognizer.trie_started("bytes");
        let fits = bytes.iter().all(|&byte| recognizer.try_push_byte(byte));
        recognizer.trie_finished();
        fits
    })
}

/// A parser that has passed a limit goes on answering, wrongly.
fn check(parser: &Parser) -> Result<()> {
    parser.get_error().map_or(Ok(()), |error| Err(Error::too_complex(error.message())))
}
