# Time a maximum-likelihood fit, a line of JSON a run: Rscript point.R package table formula family
args <- commandArgs(TRUE)
data <- read.csv(args[2])
formula <- as.formula(args[3])
for (term in reformulas::findbars(formula)) {
  group <- deparse(term[[3]])
  data[[group]] <- factor(data[[group]])
}
family <- switch(args[4], gaussian = gaussian(), bernoulli = binomial(), poisson = poisson())
fit <- function(rows) {
  if (args[1] == "glmmTMB") return(glmmTMB::glmmTMB(formula, rows, family))
  if (args[4] == "gaussian") return(lme4::lmer(formula, rows, REML = FALSE))
  lme4::glmer(formula, rows, family)
}
# A part of a large table is enough to load the code.
set.seed(0)
invisible(fit(if (nrow(data) > 5000) data[sample(nrow(data), 1000), ] else data))
spent <- 0
for (run in 1:7) {
  start <- Sys.time()
  result <- fit(data)
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  cat(sprintf('{"seconds": %.6f, "log_likelihood": %.6f}\n', seconds, logLik(result)))
  flush(stdout())
  if ((spent <- spent + seconds) > 1.5) break
}
