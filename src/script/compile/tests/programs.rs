//! Random functions. Most of each is well typed, so that it runs for some cells before it fails, if it does.

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A float or a whole number, and now and then something else.
    Number,
    Int,
    Flag,
    Array,
    Grid,
    Record,
}

use Kind::*;

/// The parameters of each function `f`.
pub const PARAMETERS: &str = "xs, a, n, on";

pub struct Writer {
    state: u64,
    /// Each with whether it may be changed.
    variables: Vec<(String, Kind, bool)>,
    loops: usize,
    helpers: usize,
}

/// In a form, `N`, `I`, `F`, `A`, `G` and `R` stand for expressions of each kind. With `$` before it, one is a variable
/// that may be changed. `K` is an index that is mostly within bounds, and `B` a block of statements.
#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "(N + N)", "(N - N)", "(N * N)", "(N / N)", "(N % N)", "(N + I)", "(N * F)", "(-(N))", "((N) ** 2)", "abs(N)",
    "sqrt(N)", "floor(N)", "round(N)", "round(N, 1)", "sign(N)", "sin(N)", "trunc(N)", "square(N)", "min(N, N)",
    "max(N, N)", "fmax(N, N)", "hypot(N, N)", "clip(N, N, N)", "clip(N, (), I)", "select(F, N, N)", "fillna(N, N)",
    "floor_divide(N, 2)", "copysign(N, N)", "to_float(N)", "round(exp(clip(N, -3, 3)), 5)", "round(log(N), 5)",
    "round((clip(N, 0, 9)) ** 1.5, 5)", "I", "I", "A[K]", "A[K]", "xs[K]", "G[K][K]", "R.total", "TABLE[K]",
    "SETTINGS.rate", "A.sum()", "A.mean()", "A.min()", "max(A)", "A.median()", "A.std()", "A.variance(#{ddof: 1})",
    "A.idxmax()", "A.argmin()", "ndtr(N)", "stdtr(I, N)", "A.quantile(0.9, #{method: \"hazen\"})",
    "A.idxmin()", "A.quantile(0.3)", "A.first()", "A.last()", "A.prod()", "G.sum()", "(if F { N } else { N })",
    "(if F { N } else { 0 })", "((if F { N }) ?? N)", "A.reduce(|so_far, v| so_far + v, 0)", "H(N, I)",
    "(switch I { 0 => N, 1 | 2 if F => N, 3..6 => I, _ => N })", "(switch N { 1 => 1, 0.5 => 2, -2..=2 => 3, _ => N })",
];

#[rustfmt::skip]
const INTS: &[&str] = &[
    "(I + I)", "(I - I)", "(I * I)", "(I % 3)", "(I + F)", "(I & I)", "(I ^ I)", "(I << 2)", "(I >> I)", "abs(I)",
    "(-(I))", "min(I, I)", "max(I, I)", "floor_divide(I, 2)", "A.len()", "A.len", "A.count()", "G.len()", "R.count",
    "A.index_of(N)", "to_int(clip(fillna(N, 1), -9, 9))", "(if F { I } else { I })", "factorial(I % 5)",
];

#[rustfmt::skip]
const FLAGS: &[&str] = &[
    "(N < N)", "(N > N)", "(N <= N)", "(N == N)", "(N != N)", "(I >= I)", "(I == I)", "(I < I)", "(a > 0)", "(F && F)",
    "(F || F)", "(F ^ F)", "(F == F)", "(!F)", "isnan(N)", "isfinite(N)", "A.is_empty()", "(N in A)", "(I in 0..3)",
    "A.any()", "A.some(|v| v > 1)", "A.all(|v| v < 3)", "I.is_odd()", "logical_or(N, F)",
];

#[rustfmt::skip]
const ARRAYS: &[&str] = &[
    "[N, N, N]", "[I, I, I, I]", "(A + A).extract(0, 9)", "A.map(|v| v * a)", "A.map(|v, nth| v + nth)", "(A.filter(|v| v > 0) + [1, 2, 0.5])",
    "(A.extract(I, I % 5) + [a, n, 2])", "([1, a, a] + A.extract(I % 5..I % 7))", "G[K]", "R.items", "A.order()", "(if F { A } else { A })",
];

#[rustfmt::skip]
const STATEMENTS: &[&str] = &[
    "$N = N;", "$N += N;", "$N -= I;", "$N *= N;", "$N /= I;", "$I = I;", "$I += I;", "$I %= 4;", "$F = F;", "$A = A;",
    "$A[K] = N;", "$A[K] += N;", "$A.push(N);", "$A.push(N);", "$N = $A.pop() ?? 0;", "$A.pad(I % 9, N);", "$A.sort();",
    "$A.sort_desc();", "$A.reverse();", "$A.insert(I, N);", "$N = $A.remove(I) ?? N;", "$A.truncate(I + 6);",
    "$A.append(A.extract(0, 4));", "$A += N;", "$A += [N, N];", "$G[K][K] = N;", "$G[K][K] *= I;", "$G[K] = A;", "$G[K].reverse();",
    "$R.total += N;", "$R.count += F;", "$R.items.push(N);", "$R.items[K] = N;", "$R = R;", "if F B", "if F B",
    "if F B else B", "if F B else if F B else B", "switch I { 0 => B, 1 => B }", "if F && F { return N; }",
];

const LOOPS: &[(&str, Kind)] = &[
    ("for V in 0..4 B", Int),
    ("for V in I % 4..=I % 5 B", Int),
    ("for V in range(I % 6, -1, -2) B", Int),
    ("for V in range(0.0, 1.0, 0.3) B", Number),
    ("for V in A.extract(0, 6) B", Number),
    ("for (item, V) in xs B", Int),
    ("let V = 0; while V < I % 5 { V += 1; B }", Int),
    ("let V = 0; do { V += 1; if V > 5 { break; } B } until F;", Int),
    ("let V = 0; $N = loop { V += 1; if V > 3 || F { break N; } B };", Int),
];

/// These are often mistakes.
#[rustfmt::skip]
const RISKY: &[&str] = &[
    "$N = A[I];", "$N = xs[N];", "$I *= 4611686018427387904;", "$I += 9223372036854775806;", "$N = $A.pop();",
    "if F && F { throw `thrown at ${N} and ${I}`; }", "if F { $N = (); }", "if F { $N = F; }", "if F { return; }",
    "$I = to_int(N);", "$N = floor_divide(N, I);", "$N = I % I;", "$N = (I % 3) ** I;", "if a + N B", "$A.clear();",
    "$G[K].push(N);", "if F { $R.extra = N; } $N = $R.extra;", "$F = N < F;", "$N = A[K].abs() + A.shift();",
];

impl Writer {
    pub fn new(seed: u64) -> Self {
        Self { state: seed, variables: Vec::new(), loops: 0, helpers: 0 }
    }

    /// SplitMix64.
    pub fn below(&mut self, count: usize) -> usize {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % count
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Constants, two helpers, and `f`.
    pub fn script(&mut self) -> String {
        let mut script =
            "const TABLE = [0.5, 2, -1.25, 4.0];\nconst SETTINGS = #{rate: 0.25, name: \"sand\"};\n".to_owned();
        script += "fn factorial(k) { if k < 2 { 1 } else { k * factorial(k - 1) } }\n";
        script += "fn helper0(a, n) { if a > n { return n; } a }\n";
        self.helpers = 1;
        let prelude = "let xs = [a, 1.5, n];\nlet on = n > 1;\n";
        script += &format!("fn helper1(a, n) {{\n{prelude}{}\n}}\n", self.body(2, "N"));
        self.helpers = 2;
        let ending =
            self.pick(&["N", "I", "F", "#{value: N, count: I, flag: F}", "(A + [a, n, a, n, a]).extract(0, 5)"]);
        format!("{script}fn f({PARAMETERS}) {{\n{}\n}}\n", self.body(7, ending))
    }

    fn body(&mut self, statements: usize, ending: &str) -> String {
        let given = [("xs", Array), ("a", Number), ("n", Int), ("on", Flag), ("grid", Grid), ("record", Record)];
        self.variables = given.map(|(name, kind)| (name.to_owned(), kind, true)).into();
        let mut body = "let grid = [[a, n, 1], [0, a, 2.5], [n, n, a]];\n".to_owned();
        body += "let record = #{total: 0, count: n, items: [a, 0, 1]};\n";
        for _ in 0..=self.below(statements) {
            let statement = self.statement(2);
            // One function gives one kind of thing.
            body += &if ending.len() > 1 { statement.replace("return ", "return (); ") } else { statement };
        }
        body + self.fill(ending, 2, "").as_str()
    }

    fn block(&mut self, depth: usize) -> String {
        let known = self.variables.len();
        let statements: String = (0..=self.below(3)).map(|_| self.statement(depth)).collect();
        self.variables.truncate(known);
        format!("{{\n{statements}}}")
    }

    fn statement(&mut self, depth: usize) -> String {
        let name = format!("v{}", self.variables.len());
        let statement = match self.below(24) {
            0..4 => {
                let kind = self.pick(&[Number, Number, Int, Flag, Array]);
                let value = self.expression(kind, 2);
                self.variables.push((name.clone(), kind, true));
                format!("let {name} = {value};")
            }
            4..8 if depth > 0 => {
                let (form, kind) = self.pick(LOOPS);
                let (head, tail) = form.split_once('B').unwrap();
                let head = self.fill(head, 1, &name);
                self.variables.push((name.clone(), kind, false));
                self.loops += 1;
                let body = self.block(depth - 1);
                self.loops -= 1;
                self.variables.pop();
                format!("{{ {head}{body}{} }}", self.fill(tail, 1, ""))
            }
            8..11 if self.loops > 0 => {
                format!("if {} {{ {}; }}", self.expression(Flag, 1), self.pick(&["break 0", "continue"]))
            }
            chance => {
                let forms = if chance == 23 { RISKY } else { STATEMENTS };
                let flat: Vec<&str> = forms.iter().copied().filter(|form| depth > 0 || !form.contains(" B")).collect();
                let form = self.pick(&flat);
                self.fill(form, depth, "")
            }
        };
        statement + "\n"
    }

    fn variable(&mut self, kind: Kind, is_changed: bool) -> String {
        let fitting = self.variables.iter().filter(|(_, own, may_change)| *own == kind && (*may_change || !is_changed));
        let names: Vec<String> = fitting.map(|(name, ..)| name.clone()).collect();
        self.pick(&names)
    }

    fn expression(&mut self, kind: Kind, depth: usize) -> String {
        let (forms, literals): (&[&str], &[&str]) = match kind {
            Number => (NUMBERS, &["0", "1", "0.5", "2.0", "(-1.5)", "0.0", "1e3"]),
            Int => (INTS, &["0", "1", "2", "3", "(-1)"]),
            Flag => (FLAGS, &["true", "false"]),
            // In Rhai, the items of a constant stay read-only in other arrays, unless they are copied like this.
            Array => (ARRAYS, &["TABLE.extract(0)"]),
            Grid => (&["[A, A, A]", "[[N, N, N], [I, N, I], TABLE.extract(1)]"], &["grid"]),
            Record => (&["(#{total: N, count: I, items: A})", "(if F { R } else { R })"], &["record"]),
        };
        match self.below(8) {
            0..5 if depth > 0 => {
                let form = self.pick(forms);
                self.fill(form, depth, "")
            }
            5 => self.pick(literals).to_owned(),
            _ => self.variable(kind, false),
        }
    }

    fn fill(&mut self, form: &str, depth: usize, variable: &str) -> String {
        let inner = depth.saturating_sub(1);
        let mut text = String::new();
        for piece in form.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_' && c != '$') {
            let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
            let kinds = [("N", Number), ("I", Int), ("F", Flag), ("A", Array), ("G", Grid), ("R", Record)];
            text += &match (word, kinds.iter().find(|(letter, _)| *letter == word.trim_start_matches('$'))) {
                (_, Some((_, kind))) if word.starts_with('$') => self.variable(*kind, true),
                (_, Some((_, kind))) => self.expression(*kind, inner),
                ("K", _) if self.below(2) == 0 => self.pick(&["0", "1", "2", "-1"]).to_owned(),
                ("K", _) => format!("{} % 3", self.expression(Int, inner)),
                ("B", _) => self.block(inner),
                ("H", _) => format!("helper{}", self.below(self.helpers)),
                ("V", _) => variable.to_owned(),
                _ => word.to_owned(),
            };
            text += &piece[word.len()..];
        }
        text
    }
}
