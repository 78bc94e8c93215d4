"""Finds the patches that make a program faster, by trying them on the program itself.

A `session` goes in rounds. Each profiles the program and collects `proposals` from the rules, runs
`trials` of them on the program's own values, and has a `judge` compare whole runs. All of that
happens on text in memory; only `applying` writes to the user's files.
"""
