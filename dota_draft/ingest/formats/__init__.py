"""Bytes to tables: CSV, JSON, Parquet, SQLite and xlsx, plain or packed."""
