# Prints the values that tests/test_questions.py expects: Rscript tests/data/questions.R
suppressMessages({library(emmeans); library(marginaleffects)})
options(digits = 8)
show <- function(name, x, columns) { cat(name, "\n"); print(as.data.frame(x)[columns]) }
both <- c("estimate", "std.error")

births <- transform(MASS::birthwt, race = factor(race))
fit <- glm(low ~ smoke + race + age + lwt, binomial, births)
show("risk difference", avg_comparisons(fit, variables = "smoke"), both)
for (scale in c("lnratioavg", "lnoravg"))
  show(scale, avg_comparisons(fit, variables = "smoke", comparison = scale, transform = exp),
       c("estimate", "conf.low", "conf.high"))
show("means", avg_predictions(fit, variables = "race"), both)
show("balanced", emmeans(fit, "race", regrid = "response"), c("prob", "SE"))
show("ages", avg_comparisons(fit, variables = list(age = c(20, 30)), by = "smoke"), both)

for (rows in list(1:54, -c(1:4, 20, 38:40))) {
  fit <- lm(breaks ~ wool * tension, warpbreaks[rows, ])
  suppressMessages(means <- emmeans(fit, "tension"))
  show("balanced", means, c("emmean", "SE"))
}
show("pairs", pairs(emmeans(fit, ~ tension | wool), reverse = TRUE), c("contrast", "wool", "estimate", "SE"))

claims <- transform(MASS::Insurance, Group = factor(Group, ordered = FALSE), Age = factor(Age, ordered = FALSE))
fit <- glm(Claims ~ District + Group + Age + offset(log(Holders)), poisson, claims)
show("rates", emmeans(regrid(ref_grid(fit, offset = 0)), "District"), c("rate", "SE"))
show("counts", emmeans(fit, "District", regrid = "response"), c("rate", "SE"))
