"""What to write instead of a formula function of R, brms, mgcv, fixest, Bambi, patsy or pandas."""

_ADVICE = {
    # Responses, and options for the rows
    "Surv cens censored": "For a censored outcome, give the time as the response, with a family "
    "such as 'weibull' and censored='event == 0', which marks the censored rows.",
    "cbind trials p prop proportion": "Give the successes as the response, with "
    "family='binomial' and trials=.",
    "mvbind mvbf": "A model has one response. Fit a model for each.",
    "offset rate": "Pass it as an option: offset='log(x)'.",
    "weights": "Pass frequency weights as an option: weights='w'.",
    "se": "Pass each row's known standard error as an option of LinearRegression: sigma='se'.",
    "truncated constrained": "There are no truncated families. Extend the model from to_pymc().",
    "mi": "Missing values are not imputed. Impute them first, or pass missing='drop'.",
    "me": "There is no model of measurement error. Extend the model from to_pymc().",
    # Groups and strata
    "strata": "There is no Cox model or conditional logit. For an intercept for each stratum write "
    "C(g) or (1 | g), and for a Weibull shape for each, '; shape ~ C(g)'.",
    "cluster": "There are no cluster-robust standard errors. Model the clusters as (1 | g).",
    "frailty gr Error re": "Write a group effect as (1 | g).",
    "mm mmc": "There are no multiple-membership groups. Each row has one level in (1 | g).",
    "ar ma arma ar1 cosy unstr car sar fcor": "There are no temporal or spatial correlation "
    "structures. For a trend use s(t), and for rows that share a unit (1 | g).",
    # Categories
    "factor ordered character Categorical astype str T": "Use C(x).",
    "i": "Use C(g), C(g):x for a slope for each level, or C(g, contr.treatment('baseline')).",
    "relevel Treatment": "Set the baseline with C(g, contr.treatment('baseline')).",
    "Sum Poly Helmert Diff": "The contrasts are C(g, contr.sum) and C(g, contr.poly).",
    "interaction": "Use C(a):C(b).",
    "mo": "There are no monotonic effects. For ordered levels use C(x), or C(x, contr.poly).",
    "cs": "There are no category-specific effects. family='categorical' has weights for each "
    "class. For a spline, use s(x).",
    "cut qcut": "Compute the bins as a column with pd.cut, or fit a curve with s(x).",
    "isin": "Join comparisons, as in I((g == 'a') | (g == 'b')).",
    # Curves
    "cr te ti t2 gp hsgp lo loess pspline": "Use s(x) or s(a, b).",
    "cc": "Use s(x, period=...).",
    "rcs nsk": "For a natural cubic spline, use ns(x, df=4).",
    "pol polym": "Use poly(x, 2).",
    # Arithmetic
    "mean average median nanmean": "Use center(x).",
    "std sd var nanstd zscore standardize": "Use scale(x).",
    "ifelse if_else": "Use where(condition, a, b).",
    "min max pmin pmax": "For the smaller or larger of two values in each row, use minimum(a, b) "
    "or maximum(a, b).",
    "ln": "The natural logarithm is log(x).",
    "logit qlogis": "Write log(x / (1 - x)).",
    "expit plogis inv_logit": "Write I(1 / (1 + exp(-x))).",
    "numeric integer int float": "Convert the column with pd.to_numeric.",
    "lag lead shift diff l f d L": "A term sees one row at a time, so there are no lags, leads or "
    "differences. Compute it as a column, as in df.groupby('unit')['x'].shift(1) on rows in time "
    "order, and pass missing='drop'.",
    "sum cumsum rank": "A term sees one row at a time. Compute it as a column.",
    "sw sw0 csw csw0 mvsw": "A formula states one model. Fit each, and pass the fits to bl.table.",
    "Q": "Put the name in backticks.",
}
EQUIVALENTS = {name: advice for names, advice in _ADVICE.items() for name in names.split()}
