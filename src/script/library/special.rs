//! Special and distribution functions, cell by cell.

use rhai::Dynamic;

use crate::base::{Result, error};
use crate::convert::scalar_of;
use crate::field::compute;
use crate::function::{Call, Topic, define, give};
use crate::kernel::Special;
use crate::operators::elementwise;

pub const TOPIC: Topic = Topic {
    title: "Special functions",
    functions: &[
        define(
            "erf | erfc | erfinv | erfcinv | expit | logit | gamma | gammaln | digamma(x)",
            "As in `scipy.special`, like all that follow. They work on numbers, on fields and in kernels, give float64, \
             and are missing outside their domain.",
            "gamma(5) => 24.0",
            special,
        )
        .aka("lgamma psi factorial sigmoid"),
        define(
            "ndtr | ndtri(x)",
            "The probability below `x` in the standard normal distribution, and its inverse.",
            "round(ndtri(0.975), 2) => 1.96",
            special,
        )
        .aka("norm.cdf norm.ppf pnorm qnorm probit"),
        define("beta | betaln(a, b)", "The beta function, and its logarithm.", "beta(1, 1) => 1.0", special),
        define(
            "gammainc | gammaincc | gammaincinv | gammainccinv(shape, x)",
            "The probability below and above `x` in the gamma distribution of scale 1, and their inverses.",
            "round(gammainc(1, 1), 4) => 0.6321",
            special,
        )
        .aka("gamma.cdf gamma.ppf pgamma qgamma"),
        define(
            "betainc | betaincc | betaincinv(a, b, x)",
            "The probability below and above `x` in the beta distribution, and the inverse of the first.",
            "round(betainc(2, 1, 0.5), 4) => 0.25",
            special,
        )
        .aka("beta.cdf beta.ppf"),
        define(
            "stdtr | stdtrit(df, x)",
            "The probability below `x` in Student's t distribution, and its inverse.",
            "round(stdtrit(10, 0.975), 3) => 2.228",
            special,
        )
        .aka("t.cdf t.ppf student"),
        define(
            "chdtr | chdtrc | chdtri(df, x)",
            "The probability below and above `x` in the chi-squared distribution, and the inverse of the second.",
            "round(chdtri(1, 0.05), 2) => 3.84",
            special,
        )
        .aka("chi2.cdf chi2.sf chi2.isf"),
        define(
            "fdtr | fdtrc | fdtri(dfn, dfd, x)",
            "The probability below and above `x` in the F distribution, and the inverse of the first.",
            "round(fdtri(2, 10, 0.95), 2) => 4.1",
            special,
        )
        .aka("f.cdf f.sf f.ppf"),
        define(
            "pdtr | pdtrc(k, mean)",
            "The probability of at most `k` events, and of more, in the Poisson distribution.",
            "round(pdtr(0, 1), 4) => 0.3679",
            special,
        )
        .aka("poisson.cdf poisson.sf"),
        define(
            "bdtr(k, n, p)",
            "The probability of at most `k` successes in `n` trials.",
            "round(bdtr(0, 2, 0.5), 4) => 0.25",
            special,
        )
        .aka("binom.cdf"),
    ],
};

fn special(call: &Call) -> Result<Dynamic> {
    let function = Special::named(call.name, call.args.len());
    let function = function.ok_or_else(|| error!("internal error: {}() is no special function", call.name))?;
    let number = |nth: usize| call.args.get(nth).map_or(Some(0.0), |arg| scalar_of(arg)?.as_f64());
    if let [Some(a), Some(b), Some(c)] = [0, 1, 2].map(number) {
        return give(function.of([a, b, c]));
    }
    elementwise(&call.args.iter().collect::<Vec<_>>(), |operands| compute::special(function, operands))
}
