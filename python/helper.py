"""Runs a state tree's Python modules for Saltpan, which starts this program and talks to it on descriptor 3."""
import sys

from saltpan_helper.server import serve

# A tree's module must not find this folder's files in place of its own.
del sys.path[0]
serve(3)
