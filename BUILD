exports_files([".clang-tidy"])
