"""Stored proofs, in both stores."""

from aos_operator.store import layout
from aos_operator.store.proofs import load_proof, prune_proofs, remove_proof, save_proof
from aos_operator.store.pruning import prune_suites, remove_run
from aos_operator.stream.proof import Evidence
from tests.store.places import in_loop

TRIALS = [{"a": Evidence(reward=1.0)}]


@in_loop
async def test_proofs_belong_to_a_namespace_and_go_only_when_asked_for(store):
    for namespace in ("team", "team-2"):
        await save_proof(store, namespace, "key", TRIALS, now=5.0)
    await prune_suites(store, [])
    size = await prune_proofs(store, "team", dry_run=True)
    assert (await load_proof(store, "team", "key")).trials == TRIALS

    assert await prune_proofs(store, "team", dry_run=False) == size > 0
    assert await load_proof(store, "team", "key") is None
    assert (await load_proof(store, "team-2", "key")).proven_at == 5
    for _ in range(2):
        await remove_proof(store, "team-2", "key")
    assert await load_proof(store, "team-2", "key") is None


@in_loop
async def test_a_damaged_proof_is_missing(store):
    await store.put(layout.proof("team", "key"), b'{"format": 1, "tri')
    assert await load_proof(store, "team", "key") is None


@in_loop
async def test_a_preflights_journals_are_apart_from_the_runs_and_are_pruned_with_it(store):
    keys, of_proofs = layout.RunKeys("team", "run", "uid"), layout.ProofKeys("team", "run", "uid")
    assert list(await store.children(of_proofs.trials)) == []
    await store.write_at(of_proofs.journal("trial", 0), 0, b"{}\n")
    assert (list(await store.children(of_proofs.trials)), await store.list(keys.trials)) == (["trial"], [])
    await remove_run(store, keys)
    assert await store.list(keys.folder) == []
