"""Time the refusal of inputs past each stated limit: `python -m benchmarks.refusals`."""

import time

import numpy as np

import bayeslin as bl


def refusals():
    """Yield each case's name, its error message and the seconds that it took."""
    rng = np.random.default_rng(0)
    small = {f"x{j}": rng.normal(size=50) for j in range(40)} | {"y": rng.normal(size=50)}
    names = list(small)[:-1]
    tall = {
        "x0": rng.normal(size=300_000),
        "a": np.arange(300_000) % 19_000,
        "b": np.arange(300_000) % 7001,
    }
    tall["y"] = tall["x0"] + rng.normal(size=300_000)
    post = bl.LinearRegression("y ~ x0", tall).sample()

    def build(terms, data=small):
        return lambda: bl.LinearRegression(f"y ~ {terms}", data)

    cases = {
        "long formula": build("x0 + " * 1_000_000 + "x1"),
        "deep brackets": build("(" * 5000 + "x0" + ")" * 5000),
        "deep expression": build("I(" + "x0 + " * 100 + "x1)"),
        "every interaction": build(" * ".join(names)),
        "high power of a sum": build(f"({' + '.join(names)})**30"),
        "polynomial degree": build("poly(x0, 1000000000)"),
        "spline size": build("bs(x0, df=1000000000)"),
        "radial grid": build(f"rbf({', '.join(names)}, n=10)"),
        "crossed levels": build("C(a):C(b)", tall),
        "rows × levels": build("C(a)", tall),
        "rows × basis functions": build("rbf(x0, 9000)", tall),
        "draws": lambda: post.model.sample(10**10),
        "draws × rows": post.predict_draws,
        "log likelihood": lambda: post.to_idata(log_likelihood=True),
    }
    for name, case in cases.items():
        start = time.perf_counter()
        try:
            case()
        except bl.BayeslinError as error:
            yield name, str(error), time.perf_counter() - start
        else:
            yield name, "was not refused", np.nan


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))
    for name, message, seconds in refusals():
        print(f"{seconds:6.3f} s  {name}: {message[:110]}")
