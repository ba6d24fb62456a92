//! What ecCodes, and so cfgrib, calls a field. `make_names.py` makes the table, and says how it is laid out.

use std::sync::LazyLock;

/// A field's coded keys, by ecCodes' names. `None` is one that is marked as missing.
pub type Coded = Vec<(&'static str, Option<i64>)>;

pub const ECMWF: i64 = 98;
/// The last version of the WMO's tables under which ECMWF's parameters have their earlier numbers.
const LAST_EARLY_TABLES: i64 = 33;

static TEXT: LazyLock<String> = LazyLock::new(|| {
    let bytes = zstd::decode_all(&include_bytes!("names.tsv.zst")[..]).unwrap_or_default();
    String::from_utf8(bytes).unwrap_or_default()
});
static LINES: LazyLock<Vec<(&str, &str)>> =
    LazyLock::new(|| TEXT.lines().filter_map(|line| line.split_once('\t')).collect());

#[derive(Debug, PartialEq)]
pub struct Parameter {
    /// 0 if ecCodes does not know it.
    pub id: i64,
    pub short_name: String,
    /// cfgrib's name for the variable.
    pub variable: String,
    pub units: Option<&'static str>,
    pub long_name: Option<&'static str>,
    pub standard_name: Option<&'static str>,
}

pub fn value_of(coded: &Coded, key: &str) -> Option<i64> {
    coded.iter().find(|(name, _)| *name == key)?.1
}

pub struct Lookup<'a> {
    coded: &'a Coded,
    edition: i64,
    /// The numbers of the parameter, as `0.1.8`.
    numbers: String,
    /// The centre or project whose own tables apply.
    owner: String,
    is_of_ecmwf: bool,
    /// Whether the parameter is in a range that each centre may use in its own way.
    is_local: bool,
}

impl<'a> Lookup<'a> {
    pub fn new(coded: &'a Coded) -> Self {
        let number = |key| value_of(coded, key).unwrap_or(0);
        let edition = number("edition");
        let (numbers, first_local) = match edition {
            1 => (vec![number("table2Version"), number("indicatorOfParameter")], 128),
            _ => (vec![number("discipline"), number("parameterCategory"), number("parameterNumber")], 192),
        };
        let owner = match number("productionStatusOfProcessedData") {
            4 | 5 => "tigge".to_owned(),
            6 | 7 => "s2s".to_owned(),
            8..=11 => "uerra".to_owned(),
            _ => number("centre").to_string(),
        };
        Self {
            coded,
            edition,
            is_of_ecmwf: number("centre") == ECMWF || number("subCentre") == ECMWF,
            is_local: numbers.iter().any(|number| *number >= first_local),
            numbers: Vec::from_iter(numbers.iter().map(i64::to_string)).join("."),
            owner,
        }
    }

    /// How many conditions there are, if the field meets them all.
    fn score(&self, conditions: &str) -> Option<usize> {
        let holds = |condition: &str| {
            let (key, wanted) = condition.split_once('=')?;
            let (_, found) = self.coded.iter().find(|(name, _)| *name == key)?;
            (*found == wanted.parse().ok() && (found.is_some() || wanted == "missing")).then_some(1)
        };
        conditions.split_terminator(',').map(holds).sum()
    }

    /// As in ecCodes, the entry with most conditions wins, and of equals the last. Those with more than `most` are passed over.
    fn best(&self, concept: &str, owner: &str, numbers: &str, most: usize) -> Option<(usize, &'static str)> {
        let entries = [owner, "wmo"].into_iter().flat_map(|owner| {
            let place = format!("{concept}/{}/{owner}/{numbers}", self.edition);
            let first = LINES.partition_point(|(own, _)| **own < *place);
            LINES[first..]
                .iter()
                .take_while(move |(own, _)| *own == place)
                .filter_map(|(_, rest)| rest.split_once('\t'))
        });
        let met = entries.filter_map(|(conditions, value)| Some((self.score(conditions)?, value)));
        met.filter(|(score, _)| *score <= most).max_by_key(|(score, _)| *score)
    }

    /// ecCodes falls back on ECMWF's tables for all. Another centre's local numbers would get a wrong meaning from them.
    fn of_parameter(&self, concept: &str) -> Option<(usize, &'static str)> {
        let names_no_centre = matches!(value_of(self.coded, "centre"), Some(0 | 255 | 65535));
        let may_borrow = self.is_of_ecmwf || !self.is_local || names_no_centre && self.edition == 1;
        let borrowed = || self.best(concept, "98", &self.numbers, usize::MAX).filter(|_| may_borrow);
        self.best(concept, &self.owner, &self.numbers, usize::MAX).or_else(borrowed)
    }

    /// `typeOfLevel` or `stepType`.
    pub fn kind(&self, concept: &str) -> Option<&'static str> {
        self.best(concept, &self.owner, "", usize::MAX).map(|(_, name)| name)
    }

    pub fn parameter(&self) -> Parameter {
        let has_early_tables = value_of(self.coded, "tablesVersion").is_some_and(|it| it <= LAST_EARLY_TABLES);
        let is_early = has_early_tables && (self.is_of_ecmwf || self.owner == "uerra");
        let found = self.of_parameter(if is_early { "parameter33" } else { "parameter" });
        let (conditions, columns) = found.or_else(|| self.of_parameter("legacy")).unwrap_or_default();
        let mut columns = columns.split('\t');
        let mut next = || columns.next().filter(|text| !["", "~", "unknown"].contains(text));
        let id = next().and_then(|id| id.parse().ok()).unwrap_or(0);
        let short_name = next().map_or_else(|| format!("param_{}", self.numbers.replace('.', "_")), str::to_owned);
        let usual = || match short_name.starts_with(|first: char| first.is_ascii_digit()) {
            true => format!("p{short_name}"),
            false => short_name.clone(),
        };
        let named = match self.edition {
            1 => self.of_parameter("cfVarName"),
            // A name with more conditions is that of another parameter, and would split this one in two.
            _ => self.best("cfVarName", &self.owner, &self.numbers, conditions),
        };
        Parameter {
            id,
            variable: named.map_or_else(usual, |(_, name)| name.to_owned()),
            units: next(),
            long_name: next(),
            standard_name: self.of_parameter("cfName").filter(|_| id != 0).map(|(_, name)| name),
            short_name,
        }
    }
}
