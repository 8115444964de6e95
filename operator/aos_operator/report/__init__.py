"""Turns a run's stored journals into reports, comparisons, leaderboards and exports."""
