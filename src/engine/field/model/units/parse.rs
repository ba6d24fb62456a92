//! The grammar of a unit: numbers and names, with powers, products, quotients and brackets.

use super::names::{MASS, MOLES, Named, named};

const LONGEST_TEXT: usize = 200;
const HIGHEST_POWER: i32 = 24;

/// Spellings outside UDUNITS, which would read `ms-1` as "per millisecond".
const RESPELT: [(&str, &str); 20] = [
    (" of water equivalent", ""),
    ("(0 - 1)", "1"),
    ("(0-1)", "1"),
    ("**", "^"),
    (" per ", "/"),
    ("⁻", "-"),
    ("−", "-"),
    ("¹", "1"),
    ("²", "2"),
    ("³", "3"),
    ("ms^-1", "m s-1"),
    ("ms-1", "m s-1"),
    ("Wm^-2", "W m-2"),
    ("Wm-2", "W m-2"),
    ("Jm-2", "J m-2"),
    ("Kg", "kg"),
    ("/m2s", "/m2/s"),
    ("kgm-2", "kg m-2 "),
    ("mmday-1", "mm d-1"),
    ("kgkg-1", "kg kg-1"),
];

/// A factor, times names that are raised to powers.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    pub factor: f64,
    pub names: Vec<(Named, i32)>,
    /// Whether a mass, or moles, went into it, even if they cancel.
    pub by_mass: bool,
    pub by_moles: bool,
}

impl Terms {
    pub fn number(factor: f64) -> Self {
        Self { factor, names: Vec::new(), by_mass: false, by_moles: false }
    }

    pub fn name(name: Named) -> Self {
        let by_moles = name.powers == MOLES || ["ppmv", "ppbv", "pptv"].contains(&name.symbol.as_str());
        Self { factor: 1.0, by_mass: name.powers == MASS, by_moles, names: vec![(name, 1)] }
    }

    /// `None` if a power leaves all reason.
    pub fn times(mut self, other: &Self, power: i32) -> Option<Self> {
        self.factor *= other.factor.powi(power);
        self.by_mass |= other.by_mass;
        self.by_moles |= other.by_moles;
        for (name, own) in &other.names {
            match self.names.iter_mut().find(|(known, _)| known.symbol == name.symbol) {
                Some((_, total)) => *total += own * power,
                None => self.names.push((name.clone(), own * power)),
            }
        }
        self.names.retain(|(name, power)| *power != 0 && name.symbol != "1");
        let is_sane = self.factor.is_normal() && self.names.iter().all(|(_, power)| power.abs() <= HIGHEST_POWER);
        is_sane.then_some(self)
    }
}

struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn accept(&mut self, symbols: &[char]) -> bool {
        self.0.strip_prefix(symbols).map(|rest| self.0 = rest).is_some()
    }

    fn take(&mut self, len: usize) -> &'a str {
        let (taken, rest) = self.0.split_at(len);
        self.0 = rest;
        taken
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        self.take(self.0.find(|c| !belongs(c)).unwrap_or(self.0.len()))
    }

    /// A quotient divides by one term alone, as in `kg/m2 s`.
    fn product(&mut self) -> Option<Terms> {
        let mut product = Terms::number(1.0);
        loop {
            let is_apart = !self.take_while(char::is_whitespace).is_empty() || product == Terms::number(1.0);
            let is_fraction = is_apart && self.0.strip_prefix('.').is_some_and(|it| it.starts_with(char::is_numeric));
            self.take_while(|c| !is_fraction && (c.is_whitespace() || "*.·×".contains(c)));
            if self.0.is_empty() || self.0.starts_with(')') {
                return Some(product);
            }
            let sign = if self.accept(&['/']) { -1 } else { 1 };
            self.take_while(char::is_whitespace);
            product = product.times(&self.term()?, sign)?;
        }
    }

    fn term(&mut self) -> Option<Terms> {
        let is_letter = |c: char| c.is_alphabetic() || "_%‰°℃℉".contains(c);
        if self.accept(&['(']) {
            let inner = self.product()?;
            return self.accept(&[')']).then(|| self.raised(&inner))?;
        }
        if !self.0.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            let name = named(self.take_while(is_letter))?;
            return self.raised(&Terms::name(name));
        }
        let digits = self.0.find(|c: char| !c.is_ascii_digit() && !"eE+-.".contains(c)).unwrap_or(self.0.len());
        let (len, number) = (1..=digits).rev().find_map(|len| Some((len, self.0[..len].parse().ok()?)))?;
        self.take(len);
        // A name that touches its number belongs to it, as in `mm/3hr`.
        if self.0.starts_with(is_letter) {
            return Terms::number(number).times(&self.term()?, 1);
        }
        self.raised(&Terms::number(number))
    }

    fn raised(&mut self, base: &Terms) -> Option<Terms> {
        let is_announced = self.accept(&['^']);
        let is_bracketed = is_announced && self.accept(&['(', '{']);
        let signs = usize::from(self.0.starts_with(['+', '-']));
        let digits = self.0[signs..].bytes().take_while(u8::is_ascii_digit).count();
        let power = match self.take(signs + digits) {
            "" if !is_announced => 1,
            "-" if !is_announced => 1,
            written => written.parse::<i8>().ok()?.into(),
        };
        let has_fraction = digits > 0 && self.0.strip_prefix('.').is_some_and(|it| it.starts_with(char::is_numeric));
        if has_fraction || is_bracketed && !self.accept(&[')', '}']) {
            return None;
        }
        Terms::number(1.0).times(base, power)
    }
}

/// No text at all is the unit of a plain number.
pub fn parse(text: &str) -> Option<Terms> {
    if text.len() > LONGEST_TEXT {
        return None;
    }
    let text = text.trim();
    // As in `degrees Celsius`.
    if let Some(name) = named(&text.replace(' ', "_")) {
        return Terms::number(1.0).times(&Terms::name(name), 1);
    }
    let text = RESPELT.iter().fold(text.to_owned(), |text, (odd, usual)| text.replace(odd, usual));
    let mut parser = Parser(&text);
    parser.product().filter(|_| parser.0.is_empty())
}
