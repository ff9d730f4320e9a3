# Called by bnlearn.py. Measures one search as _measure.py does, inside R.
suppressMessages(library(bnlearn))
args <- commandArgs(trailingOnly = TRUE)
folder <- args[1]
algorithm <- args[2]
setting <- as.list(setNames(as.numeric(args[3:7]), c("cores", "rows", "columns", "quick", "repeats")))

table <- read.csv(file.path(folder, "table.csv"), colClasses = "factor")
cluster <- if (setting$cores > 1 && algorithm != "tabu") parallel::makeForkCluster(setting$cores)
fit <- function(data) switch(algorithm,
  mmhc = cpdag(mmhc(data,
    restrict.args = list(test = "mi", alpha = 0.05, cluster = cluster),
    maximize.args = list(score = "bde", iss = 10)
  )),
  pc = pc.stable(data, test = "mi-adf", alpha = 0.01, cluster = cluster),
  tabu = cpdag(tabu(data, score = "bic"))
)
clocked <- function() {
  start <- Sys.time()
  cpu <- proc.time()
  graph <<- suppressWarnings(fit(table))
  c(as.numeric(Sys.time() - start, units = "secs"), sum((proc.time() - cpu)[1:2]))
}

invisible(suppressWarnings(fit(head(table[head(names(table), setting$columns)], setting$rows))))
# R's own high-water mark: resident memory hides a peak that reuses what reading the table freed.
before <- sum(gc(reset = TRUE)[, 2])
clocks <- clocked()
after <- gc()
peak <- sum(after[, ncol(after)]) - before
if (clocks[1] < setting$quick) clocks <- apply(replicate(setting$repeats, clocked()), 1, median)
if (!is.null(cluster)) parallel::stopCluster(cluster)

write.table(amat(graph), file.path(folder, "graph.txt"), row.names = FALSE, col.names = FALSE)
cat(clocks, peak, "\n")
