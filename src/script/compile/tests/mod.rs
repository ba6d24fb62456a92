//! Compiled functions against the interpreter: the same values, and the same errors in the same cell and line.
//!
//! `RHAIN_FUZZ_CASES` sets the number of programs, and `RHAIN_FUZZ_SEED` picks others.

mod programs;

use programs::{PARAMETERS, Writer};
use rhai::{Array, Dynamic, Map};

use crate::base::budget::Limits;
use crate::base::grants::Grants;
use crate::base::{Error, Result};
use crate::convert::{FromScript, IntoScript, peek, scalar_of};
use crate::field::{Field, Scalar, Values, Variable};
use crate::{Data, Host, Session, Setup, show};

/// Where the interpreter's message has one of these, the compiled function's must be the same.
const SAME_WORDS: [&str; 7] =
    ["out of bounds", "overflow:", "thrown", "condition", "no key", "sorted", "no whole number"];

struct Trial(Session);

impl Trial {
    fn new() -> Self {
        Self(Session::new(Setup::default(), Host::confined(Grants::default()), Limits::run(None)).unwrap())
    }

    fn run(&mut self, code: &str) -> Result<Dynamic> {
        self.0.run_next("test", code, Ok)
    }

    fn prepare(&mut self, code: &str) -> Result<(), String> {
        self.run(code).map(drop).map_err(|error| error.render(false))
    }

    /// It is lazy, so that a result shows whether its function was compiled.
    fn give(&mut self, name: &str, dims: &[&str], values: Values) {
        let dims: Vec<_> = dims.iter().map(|dim| (*dim).into()).collect();
        let field = Field::from(Variable::new(dims, values).unwrap());
        self.0.set(name, field.with_data(field.data().named(name)).into_script());
    }

    /// Each field of what `code` gives, with its key. There are none if it is interpreted.
    fn fields(&mut self, code: &str) -> Result<Vec<(String, Values)>> {
        let fields = match Data::from_script(&self.run(code)?)? {
            Data::Field(field) => vec![(String::new(), field)],
            Data::Dataset(dataset) => dataset.fields().map(|(key, field)| (key.to_string(), field)).collect(),
        };
        let compiled = fields.into_iter().filter(|(_, field)| !field.data().lineage().contains("interpreted"));
        compiled.map(|(key, field)| Ok((key, field.values()?))).collect()
    }
}

/// Whether `found` is what a field should hold for `expected`. One of whole numbers or flags may hold nothing else.
fn is_same(found: &Scalar, expected: &Dynamic) -> bool {
    match (found, scalar_of(expected).unwrap_or(Scalar::MISSING)) {
        (Scalar::Int(found), Scalar::Bool(flag)) => *found == i64::from(flag),
        (Scalar::Float(found), expected) if let Some(expected) = expected.as_f64() => {
            found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan()
        }
        (_, expected) => *found == expected,
    }
}

fn check_values(fields: &[(String, Values)], by_hand: &Array) -> Result<(), String> {
    for (key, values) in fields {
        for (nth, found) in values.scalars().enumerate() {
            let result = &by_hand[nth % by_hand.len()];
            let entry = peek::<Map>(result).map_or(result.clone(), |map| map[key.as_str()].clone());
            let item = peek::<Array>(&entry).map_or(entry, |items| items[nth / by_hand.len()].clone());
            if !is_same(&found, &item) {
                return Err(format!("`{key}` of cell {} is {found:?}, not {item:?}", nth % by_hand.len()));
            }
        }
    }
    Ok(())
}

fn check_error(found: &Error, expected: &Error, cell: usize) -> Result<(), String> {
    let words = expected.to_string();
    let is_worded_alike = !SAME_WORDS.iter().any(|word| words.contains(word)) || found.to_string().ends_with(&words);
    let is_same_line = found.span().map(|span| span.line()) == expected.span().map(|span| span.line());
    match is_worded_alike && is_same_line && found.to_string().starts_with(&format!("at position {cell} of cell")) {
        true => Ok(()),
        false => Err(format!("in cell {cell}:\n{}\nnot\n{}", found.render(false), expected.render(false))),
    }
}

/// How one program went.
#[derive(Debug, PartialEq)]
enum Outcome {
    Values,
    Failure,
    Interpreted,
}

fn compare(script: &str, writer: &mut Writer) -> Result<Outcome, String> {
    let cells = writer.pick(&[3, 11, 21, 70]);
    let floats = [-2.5, -1.0, 0.0, 0.25, 0.5, 1.0, 1.75, 2.0, 3.5, 7.0, 0.1, f64::NAN];
    let mut trial = Trial::new();
    trial.give(
        "series",
        &["step", "cell"],
        Values::new(&[5, cells], (0..5 * cells).map(|_| writer.pick(&floats)).collect()),
    );
    trial.give("floats", &["cell"], Values::vector((0..cells).map(|_| writer.pick(&floats)).collect()));
    trial.give("ints", &["cell"], Values::vector((0..cells).map(|_| writer.below(7) as i64 - 2).collect()));
    trial.give("flags", &["cell"], Values::vector((0..cells).map(|_| writer.below(2) == 0).collect()));
    let inputs = r#"let inputs = [series, floats, ints, flags]; let by_hand = []; let by_shortcut = [];
        let all = [series.transpose(["cell", "step"]).values(), floats.values(), ints.values(), flags.values()];"#;
    trial.prepare(&format!("{script}{inputs}"))?;
    let arguments = "all[0][c], all[1][c], all[2][c], all[3][c]";
    let by_hand = format!("for c in 0..{cells} {{ type_of(c); by_hand.push(Fn(\"f\").call({arguments})); }}");
    let expected_error = trial.run(&by_hand).err();
    let by_hand: Array = trial.0.variable("by_hand").unwrap().cast();
    let sound = by_hand.len();

    trial.prepare(&format!("for c in 0..{sound} {{ by_shortcut.push(f({arguments})); }}"))?;
    let [found, expected] =
        ["by_shortcut", "by_hand"].map(|name| show::code(&trial.0.variable(name).unwrap()).unwrap());
    if found != expected {
        return Err(format!("a loop at the top level gives {found}, not {expected}"));
    }
    let apply = |count| {
        format!("apply(|{PARAMETERS}| f({PARAMETERS}), inputs.map(|x| x.isel(#{{cell: 0..{count}}})), \"step\")")
    };
    if sound > 0 {
        let fields = trial.fields(&apply(sound)).map_err(|error| error.render(false))?;
        if fields.is_empty() {
            return Ok(Outcome::Interpreted);
        }
        check_values(&fields, &by_hand)?;
    }
    let Some(expected) = expected_error else { return Ok(Outcome::Values) };
    match trial.fields(&apply(cells)) {
        Err(found) => check_error(&found, &expected, sound).map(|()| Outcome::Failure),
        Ok(fields) if fields.is_empty() => Ok(Outcome::Interpreted),
        Ok(_) => Err(format!("it misses this in cell {sound}:\n{}", expected.render(false))),
    }
}

#[test]
fn random_functions_agree_with_the_interpreter() {
    let setting = |name: &str| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let count = setting("RHAIN_FUZZ_CASES").unwrap_or(600);
    let first = setting("RHAIN_FUZZ_SEED").unwrap_or(0) << 32;
    let outcome = |seed: u64| {
        let mut writer = Writer::new(seed);
        let script = writer.script();
        compare(&script, &mut writer).unwrap_or_else(|difference| panic!("seed {seed}: {difference}\n{script}"))
    };
    let outcomes =
        crate::base::pool::on_deep_stack(|| Ok((first..first + count).map(outcome).collect::<Vec<_>>())).unwrap();
    let [values, failures, interpreted] = [Outcome::Values, Outcome::Failure, Outcome::Interpreted]
        .map(|kind| outcomes.iter().filter(|outcome| **outcome == kind).count() as u64);
    println!("{values} gave values, {failures} failed alike, and {interpreted} were not compiled");
    assert!(values > count / 3 && failures > count / 20 && interpreted < count / 20);
}

/// Every function of plain values, on every pair of kinds. A column of each is tried too, beside one of another kind.
#[test]
fn every_function_of_numbers_agrees_with_the_interpreter() {
    let values =
        ["()", "true", "false", "0", "3", "-2", "70", "9223372036854775807", "0.0", "2.5", "-1.5", "NAN", "INF"];
    let own =
        ["round", "to_int", "to_float", "is_nan", "is_finite", "ceiling", "int", "fraction", "to_radians", "is_odd"];
    let names =
        crate::library::UNARY.iter().map(|(name, _)| *name).chain(own).chain(["-", "!", "sum", "median", "count"]);
    let unary = names.map(|name| format!("{name}(a)"));
    let names = crate::library::BINARY.iter().map(|(name, _)| *name).chain(["min", "max", "clip", "fillna"]);
    let symbols =
        crate::kernel::Binary::SYMBOLS.iter().map(|(symbol, _)| *symbol).chain(["<<", ">>", "??", "&&", "||"]);
    let binary = names.map(|name| format!("{name}(a, b)")).chain(symbols.map(|symbol| format!("a {symbol} b")));
    let mut differences = Vec::new();
    for call in unary.chain(binary).chain(["select(a, b, 1)".to_owned(), "select(true, a, b)".to_owned()]) {
        let mut trial = Trial::new();
        let seconds = if call.contains("(a)") { 1 } else { values.len() };
        let count = values.len() * seconds;
        let script = format!(
            "const ALL = [{}]; fn f(k) {{ let a = ALL[floor_divide(k, {seconds})]; let b = ALL[k % {seconds}]; {call} }}
             let sound = []; let by_hand = []; let failing = [];
             for k in 0..{count} {{ try {{ by_hand.push(Fn(\"f\").call(k)); sound.push(k); }} catch {{ failing.push(k); }} }}
             let missed = []; for k in failing {{ try {{ apply(f, k); missed.push(k); }} catch {{}} }}",
            values.join(", ")
        );
        trial.prepare(&script).unwrap();
        let [by_hand, sound, missed] =
            ["by_hand", "sound", "missed"].map(|name| trial.0.variable(name).unwrap().cast::<Array>());
        let case =
            |k: &Dynamic| k.as_int().map(|k| (values[k as usize / seconds], values[k as usize % seconds])).unwrap();
        differences.extend(missed.iter().map(|k| format!("{call} of {:?} does not fail", case(k))));
        for way in ["sound.map(|k| apply(Fn(\"f\"), k).item())", "apply(f, field(sound)).values()"] {
            let found = trial.run(way).unwrap_or_else(|error| panic!("{call}: {error}")).cast::<Array>();
            for ((k, found), expected) in sound.iter().zip(found).zip(&by_hand) {
                let is_close = match (scalar_of(&found).unwrap(), expected.as_float()) {
                    (Scalar::Float(found), Ok(expected)) if found.to_bits().abs_diff(expected.to_bits()) <= 2 => true,
                    (found, _) => is_same(&found, expected),
                };
                differences.extend((!is_close).then(|| format!("{call} of {:?} is {found}, not {expected}", case(k))));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
