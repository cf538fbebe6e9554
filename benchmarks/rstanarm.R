# One rstanarm fit: Rscript rstanarm.R folder family link chains qr slope_sd intercept_sd
suppressMessages(library(rstanarm))
args <- commandArgs(TRUE)
data <- read.csv(file.path(args[1], "data.csv"))
predictors <- setdiff(names(data), c("y", "trials", "offset"))
if ("offset" %in% names(data)) predictors <- c(predictors, "offset(offset)")
response <- if ("trials" %in% names(data)) "cbind(y, trials - y)" else "y"
family <- switch(args[2],
  gaussian = gaussian(), poisson = poisson(), gamma = Gamma("log"),
  negative_binomial = neg_binomial_2(), binomial(args[3])
)
# QR = TRUE would move the priors to the rotated coefficients, so it runs with flat ones.
qr <- as.logical(args[5])
fit <- function(rows, iter) {
  stan_glm(reformulate(predictors, response), family, rows,
    prior = if (!qr) normal(0, as.numeric(args[6])),
    prior_intercept = if (!qr) normal(0, as.numeric(args[7])),
    prior_aux = switch(args[2], gamma = exponential(0.1), negative_binomial = exponential(1)),
    QR = qr, mean_PPD = FALSE, chains = as.integer(args[4]), cores = 2,
    warmup = iter / 3, iter = iter, refresh = 0, seed = 1
  )
}
invisible(suppressWarnings(fit(head(data, 2000), 30)))
seconds <- system.time(result <- fit(data, 1500))[["elapsed"]]
writeBin(c(seconds, aperm(as.array(result), c(3, 1, 2))), file.path(args[1], "draws.bin"))
