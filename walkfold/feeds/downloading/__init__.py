"""Bars by ticker, from Yahoo Finance, crypto exchanges and Alpaca."""
