//! Reading and writing arrays in files.
