"""The backbones and image sizes that `backbone: auto` chooses from."""

from ...spaces.space import AUTO_SIZE

Step = tuple[str, int]

SIZES = (AUTO_SIZE, 160, 128, 96, 64)

MOBILENET = "mobilenetv3_large_100.ra_in1k"
EFFICIENTNET = "efficientnet_b0.ra_in1k"
CONVNEXT = "convnext_tiny.fb_in22k"
DINO_SMALL = "vit_small_patch14_dinov2.lvd142m"
DINO_BASE = "vit_base_patch14_dinov2.lvd142m"
# Time per pixel on a CPU, to judge a backbone by before its weights are downloaded.
RELATIVE_COST = {MOBILENET: 1, EFFICIENTNET: 2, CONVNEXT: 6, DINO_SMALL: 8, DINO_BASE: 28}
UNKNOWN_COST = 5
# What `backbone: auto` buys, in order of gain for the time. A step that is too dear is passed
# over, and a larger size takes the place of a smaller one.
LADDER: tuple[Step, ...] = (
    *((MOBILENET, size) for size in reversed(SIZES)),
    (CONVNEXT, 160),
    (DINO_SMALL, 154),
    (CONVNEXT, 224),
    (DINO_SMALL, 224),
    (DINO_BASE, 224),
    (EFFICIENTNET, 224),
)
# A step that fits only without this weaker backbone takes its place, and scores better for it.
DISPLACES: dict[Step, str] = {
    (CONVNEXT, 160): MOBILENET,
    (DINO_SMALL, 154): MOBILENET,
    (DINO_BASE, 224): DINO_SMALL,
}
