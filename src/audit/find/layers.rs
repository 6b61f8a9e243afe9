//! Searches one payload, and whatever it holds under layers of encoding.

use std::cell::LazyCell;

use hashbrown::HashMap;
use memchr::memmem;

use super::compressed::{self, Ending};
use super::form::{Form, Layer, Spelling};
use super::magic::{self, CONVINCING_OUTPUT, Packing};
use super::numbers::Numbers;
use super::patterns::{Patterns, is_text};
use super::{base64, escapes};
use crate::query::decode::{DecodedField, RecordDecoder};

/// The shortest compressed stream of any use is about this long, however long the terms are.
const SHORTEST_STREAM: usize = 16;
/// Each try at a stream uses up this much of the limit, so a flood of magic numbers ends soon.
const COST_OF_A_TRY: usize = 1024;
/// Most runs of letters are not base64, and decode to noise, which is full of shorter numbers.
const SHORTEST_NUMBER_IN_BASE64: usize = 5;
/// A buffer that has grown beyond this is not kept for the next payload.
const LARGEST_KEPT: usize = 64 << 10;

/// Why a payload may hold a term that the search did not see, from the mildest reason up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Opaque {
    /// It is not text, and nothing tells its format.
    Binary,
    /// Its schema is missing or does not fit. That hides its numbers, and not its strings.
    Undecoded,
    /// It is compressed and damaged, or in a container that is not opened.
    Sealed,
    /// It inflates to too much, or has too many layers.
    OverLimit,
}

/// What all searches of one run share.
pub struct Searcher<'a> {
    pub patterns: Patterns,
    pub numbers: Numbers,
    pub decoder: &'a RecordDecoder,
    /// The most bytes that are inflated from one payload.
    pub max_inflated: usize,
}

/// The result of a search, and the buffers that one thread reuses from search to search.
#[derive(Default)]
pub struct Sightings {
    /// The index of each term found, with the first form in which it was.
    pub terms: HashMap<u32, Form>,
    pub opaque: Option<Opaque>,
    spare_buffers: Vec<Vec<u8>>,
}

impl Sightings {
    fn add(&mut self, term: u32, form: Form) {
        let first = self.terms.entry(term).or_insert(form);
        if first.is_lookalike() {
            *first = form;
        }
    }
}

impl Searcher<'_> {
    /// Adds to `seen` what is in `payload`, which the caller may have `decoded`.
    #[inline]
    pub fn search(&self, payload: &[u8], decoded: &DecodedField, seen: &mut Sightings) {
        self.start(seen).whole_payload(payload, decoded);
    }

    /// The same for a header's value.
    #[inline]
    pub fn search_header(&self, value: &[u8], seen: &mut Sightings) {
        let mut decoded = self.decoder.decode_framed(value);
        // Headers hold binary ids of all kinds, and some start like a schema's framing.
        decoded.error = None;
        let mut search = self.start(seen);
        // Trace ids are random bytes of these lengths, so among many one would look like any number.
        search.finds_numbers &= !matches!(value.len(), 8 | 16);
        search.whole_payload(value, &decoded);
    }

    /// The same for Kafka's own structures, in which a number is never a user's id.
    pub fn search_strings(&self, bytes: &[u8], seen: &mut Sightings) {
        let mut search = self.start(seen);
        (search.finds_longs, search.finds_numbers) = (false, false);
        search.layer(bytes, false, Form::default());
    }

    #[inline]
    fn start<'a>(&'a self, seen: &'a mut Sightings) -> Search<'a> {
        Search {
            searcher: self,
            seen,
            may_inflate: self.max_inflated,
            finds_longs: true,
            finds_numbers: !self.numbers.is_empty(),
            may_cut_runs: false,
        }
    }
}

/// One binary payload in 256 starts with a zero byte, but the "schema id" after that is then nearly
/// always higher than a registry counts.
fn is_failed(decoded: &DecodedField) -> bool {
    decoded.error.is_some() && decoded.schema_id.is_none_or(|id| id < 1 << 24)
}

/// The search of one payload.
struct Search<'a> {
    searcher: &'a Searcher<'a>,
    seen: &'a mut Sightings,
    may_inflate: usize,
    finds_longs: bool,
    finds_numbers: bool,
    /// Escapes may cut the runs of base64 in hand, which are searched again with those undone.
    may_cut_runs: bool,
}

impl Search<'_> {
    #[inline]
    fn whole_payload(&mut self, bytes: &[u8], decoded: &DecodedField) {
        for &term in self.searcher.patterns.ints(bytes) {
            self.seen.add(term, Form::default().spelt(Spelling::Int));
        }
        let is_understood = self.payload(bytes, decoded, Form::default());
        // An int, a long or a UUID hides nothing.
        if !is_understood && !matches!(bytes.len(), 0..=8 | 16) && !is_text(bytes) {
            self.doubt(Opaque::Binary);
        }
    }

    /// Searches bytes that a serializer wrote, and returns whether their format is known.
    #[inline]
    fn payload(&mut self, bytes: &[u8], decoded: &DecodedField, form: Form) -> bool {
        let is_decoded = decoded.json.is_some() && !decoded.is_partial;
        let is_compressed = self.layer(bytes, is_decoded, form);
        if let Some(json) = &decoded.json {
            if let Some(form) = self.inside(form, Layer::Decoded) {
                self.layer(json.as_bytes(), false, form);
            }
            if self.finds_numbers {
                self.numbers_in_fields(bytes, json, form);
            }
        } else if is_failed(decoded) && !form.has(Layer::Base64) {
            self.doubt(Opaque::Undecoded);
        }
        let is_understood = is_compressed || is_decoded;
        if self.finds_numbers && !is_understood {
            self.numbers(bytes, form, || true);
        }
        is_understood
    }

    /// A schema says nothing of what a field of bytes holds, which may be another message.
    fn numbers_in_fields(&mut self, payload: &[u8], json: &str, form: Form) {
        let mut buffer = self.seen.spare_buffers.pop().unwrap_or_default();
        base64::whole_strings(json, &mut buffer, |field| {
            // A word can pass for base64, but what it decodes to is not in the payload.
            self.numbers(field, form, || memmem::find(payload, field).is_some());
        });
        self.keep_spare(buffer);
    }

    /// Adds the lookalikes in `bytes`, if those are `real`, which is costly to tell.
    fn numbers(&mut self, bytes: &[u8], form: Form, real: impl FnOnce() -> bool) {
        // A number alone can happen to be valid UTF-8.
        if is_text(bytes) && (bytes.is_ascii() || bytes.len() > size_of::<i64>()) {
            return;
        }
        let shortest = match form.has(Layer::Base64) {
            true => SHORTEST_NUMBER_IN_BASE64,
            false => 1,
        };
        let is_real = LazyCell::new(real);
        (self.searcher.numbers).find(bytes, shortest, |term, spelling| {
            if *is_real {
                self.seen.add(term, form.spelt(spelling));
            }
        });
    }

    /// Searches what was inside another payload, and may have a schema's framing of its own.
    #[inline]
    fn inner_payload(&mut self, bytes: &[u8], form: Form) {
        let decoded = self.searcher.decoder.decode_framed(bytes);
        self.payload(bytes, &decoded, form);
    }

    /// Returns whether `bytes` start with a compressed stream.
    fn layer(&mut self, bytes: &[u8], is_decoded: bool, form: Form) -> bool {
        let patterns = &self.searcher.patterns;
        patterns.find(bytes, is_decoded, |term, spelling| {
            if self.finds_longs || spelling != Spelling::Long {
                self.seen.add(term, form.spelt(spelling));
            }
        });
        let (unescaped, outer) = (escapes::undo(bytes), self.may_cut_runs);
        self.may_cut_runs |= unescaped.is_some();
        self.base64(bytes, form);
        self.may_cut_runs = outer;
        if let Some((layer, plain)) = unescaped
            && let Some(form) = self.inside(form, layer)
        {
            self.layer(&plain, is_decoded, form);
        }
        // Undoing escapes spoils a binary stream, which has been opened already.
        let is_binary = !bytes.is_ascii() && !form.is_just_unescaped();
        is_binary && self.streams(bytes, is_decoded, form)
    }

    #[inline]
    fn base64(&mut self, mut bytes: &[u8], form: Form) {
        let other = match self.finds_numbers {
            true => SHORTEST_NUMBER_IN_BASE64,
            false => SHORTEST_STREAM,
        };
        let shortest = base64::characters_for(self.searcher.patterns.shortest().min(other));
        if bytes.len() < shortest {
            return;
        }
        let spare = &mut self.seen.spare_buffers;
        let [mut run, mut plain] = [(); 2].map(|()| spare.pop().unwrap_or_default());
        while let Some(rest) = base64::next_run(bytes, shortest, &mut run)
            && let Some(form) = self.inside(form, Layer::Base64)
        {
            // The run may begin with letters that are no part of the encoding.
            for skipped in 0..=(run.len() - shortest).min(3) {
                base64::decode(&run[skipped..], &mut plain);
                self.inner_payload(&plain, form);
            }
            bytes = rest;
        }
        self.keep_spare(plain);
        self.keep_spare(run);
    }

    #[inline]
    fn keep_spare(&mut self, buffer: Vec<u8>) {
        if buffer.capacity() <= LARGEST_KEPT {
            self.seen.spare_buffers.push(buffer);
        }
    }

    /// Searches each compressed stream in `bytes`, and returns whether they start with one. If they
    /// are decoded, each of their fields is searched on its own as well.
    fn streams(&mut self, bytes: &[u8], is_decoded: bool, form: Form) -> bool {
        let leading_zlib = magic::leading_zlib(bytes);
        let mut first = leading_zlib.map(|at| (Packing::Stream(Layer::Zlib), at));
        let (mut from, mut starts_with_one) = (0, false);
        let is_text = LazyCell::new(|| is_text(bytes));
        while let Some((packing, at)) = first.take().or_else(|| magic::next(bytes, from)) {
            from = at + 1;
            let Packing::Stream(layer) = packing else {
                // Text may well mention a magic number.
                if at == 0 || !*is_text {
                    self.doubt(Opaque::Sealed);
                }
                continue;
            };
            // Two bytes are all that marks zlib, and any data has them here and there.
            let is_guess = layer == Layer::Zlib && leading_zlib != Some(at);
            if is_guess && (is_decoded || *is_text) {
                continue;
            }
            let Some(inner) = self.inside(form, layer) else {
                break;
            };
            let (plain, ending) = compressed::inflate(layer, &bytes[at..], self.may_inflate);
            self.may_inflate = (self.may_inflate).saturating_sub(plain.len().max(COST_OF_A_TRY));
            let is_sure = magic::is_surely_stream(layer, &bytes[at..], at == 0, &plain);
            if !is_guess || is_sure || ending != Ending::Broken {
                self.inner_payload(&plain, inner);
            }
            // Most runs of letters are not base64, and decode to noise.
            let is_likely = !is_guess
                && !form.has(Layer::Base64)
                && (plain.len() >= CONVINCING_OUTPUT || (at == 0 && layer != Layer::Zlib));
            let is_meant = is_likely || (is_sure && !is_decoded && !self.may_cut_runs);
            match ending {
                Ending::Whole(length) => {
                    starts_with_one |= at == 0;
                    from = at + length;
                }
                Ending::Broken if is_meant => self.doubt(Opaque::Sealed),
                Ending::Broken if self.may_inflate > 0 => {}
                Ending::Broken | Ending::OverLimit => {
                    self.doubt(Opaque::OverLimit);
                    break;
                }
            }
        }
        starts_with_one
    }

    #[inline]
    fn inside(&mut self, form: Form, layer: Layer) -> Option<Form> {
        let inner = form.inside(layer);
        if inner.is_none() {
            self.doubt(Opaque::OverLimit);
        }
        inner
    }

    fn doubt(&mut self, reason: Opaque) {
        self.seen.opaque = self.seen.opaque.max(Some(reason));
    }
}
