"""Finds the changed lines that no person wrote: generated, reformatted, moved, copied or restored content.

Each rule is a function of the commit and its ancestors, so the result does not depend on the order of syncs.
"""
