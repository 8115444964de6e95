"""The records of images' configurations, in both stores."""

from aos_operator.store.images import (
    IMAGE_FORMAT,
    ImageRecord,
    Source,
    load_image_records,
    save_image_records,
)
from aos_operator.store.pruning import prune_suites
from aos_operator.suites.task import ImageConfig
from tests.store.places import in_loop


@in_loop
async def test_a_record_is_replaced_by_name_and_outlasts_pruning(store):
    name = "localhost:5000/team/app:1"
    old, new = (ImageRecord(IMAGE_FORMAT, name, ImageConfig(user=it), Source.NODE) for it in ("old", "new"))
    for records in ([old], [new], []):
        await save_image_records(store, records)
    await prune_suites(store, [])
    assert await load_image_records(store, [name, "localhost/absent:1"]) == {name: new}
