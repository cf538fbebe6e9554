# Fit mgcv's REML smooths to each table in a file, a line of JSON each:
# Rscript gam.R file formula family repeats
args <- commandArgs(TRUE)
family <- switch(args[3], gaussian = gaussian(), bernoulli = binomial(), poisson = poisson())
fit <- function(rows) mgcv::gam(as.formula(args[2]), family, rows, method = "REML")
tables <- read.csv(args[1])
invisible(fit(tables[tables$table == 0, ]))
for (rows in split(tables, tables$table)) {
  seconds <- numeric(as.integer(args[4]))
  for (run in seq_along(seconds)) {
    start <- Sys.time()
    result <- fit(rows)
    seconds[run] <- as.numeric(Sys.time() - start, units = "secs")
  }
  eta <- paste(result$linear.predictors, collapse = ", ")
  cat(sprintf('{"seconds": %.6f, "eta": [%s]}\n', median(seconds), eta))
}
