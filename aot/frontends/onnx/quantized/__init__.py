"""Rewrites a quantised graph, in QDQ or QOperator form, so that its layers work on int8."""
