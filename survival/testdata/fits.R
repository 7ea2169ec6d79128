# Writes fits.json: seeded samples, and what R's survival package makes of them.
# Run it in this folder with Rscript, and optionally a number of cases and another file name.
library(survival)
args <- commandArgs(TRUE)
count <- if (length(args) > 0) as.integer(args[1]) else 12
set.seed(1)

numbers <- function(x) paste0("[", paste(ifelse(is.na(x), "-1", sprintf("%.15g", x)), collapse = ","), "]")
field <- function(name, x) sprintf('"%s":%s', name, numbers(x))

# The shape and scale, their standard errors, and the log-likelihood.
parametric <- function(d, dist) {
  fit <- survreg(Surv(time, event) ~ 1, d, weights = weight, dist = dist,
                 control = survreg.control(rel.tolerance = 1e-13, iter.max = 500))
  se <- c(sqrt(diag(fit$var)), 0)
  scale <- exp(coef(fit)[[1]])
  c(1 / fit$scale, scale, se[2] / fit$scale, se[1] * scale, fit$loglik[2])
}

case <- function(i) {
  n <- sample(20:60, 1)
  k <- 2 + i %% 5
  group <- rep_len(seq_len(k) - 1, n)
  unit <- 10^sample(-3:6, 1)
  life <- rweibull(n, sample(c(0.6, 1, 2.5, 8), 1), unit * (1 + group / 4))
  limit <- runif(n, 0, 5 * unit)
  # Two digits make ties.
  d <- data.frame(time = signif(pmin(life, limit), if (i %% 2) 2 else 6), event = as.integer(life <= limit), group = group,
                  weight = if (i %% 3) rep(1, n) else round(runif(n, 0.2, 4), 2))
  if (i %% 4 == 0) d[d$group == 0, c("time", "event")] <- list(signif(min(d$time) / 2, 2), 0L) # never at risk at an event
  if (i %% 4 == 0 && k == 2) d$group[n - 0:3] <- 2
  confidence <- c(0.95, 0.9, 0.99)[1 + i %% 3]
  curve <- survfit(Surv(time, event) ~ 1, d, weights = weight, robust = FALSE, conf.type = "log-log", conf.int = confidence, timefix = FALSE)
  q <- quantile(curve, 1:9 / 10)
  # survdiff takes no weights, and ranks keep it from merging times that are nearly equal.
  test <- survdiff(Surv(rank(time), event) ~ group, d)
  paste0("{", paste(
    field("Durations", d$time), field("Events", d$event), field("Weights", d$weight), field("Groups", d$group),
    sprintf('"Confidence":%g', confidence), field("Lower", q$lower), field("Upper", q$upper),
    field("Weibull", parametric(d, "weibull")), field("Exponential", parametric(d, "exponential")),
    field("LogRank", c(test$chisq, sum(test$exp > 0) - 1, test$pvalue, test$obs, test$exp, test$var)),
    sep = ","), "}")
}
writeLines(c("[", paste(sapply(seq_len(count), case), collapse = ",\n"), "]"), if (length(args) > 1) args[2] else "fits.json")
