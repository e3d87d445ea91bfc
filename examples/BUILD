exports_files(["running_mean.tn"])
