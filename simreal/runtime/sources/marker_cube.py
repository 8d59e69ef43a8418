"""A cube with an ArUco marker on each face, as hardware/marker_cube.svg folds: its shape, and its pose in a frame."""

from typing import NamedTuple

import numpy as np

from simreal.runtime.sources.camera import opencv

MARKER_SHARE = 0.8  # of a face's side. The rest is the white border that a marker needs
FACES = np.array(
    [
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        [[0, 0, 1], [0, 1, 0], [-1, 0, 0]],
        [[0, 0, -1], [0, 1, 0], [1, 0, 0]],
        [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
        [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
        [[-1, 0, 0], [0, 1, 0], [0, 0, -1]],
    ]
)
"""By marker id. Its columns are the marker's right, up and normal: the top, +x, -x, +y, -y and the bottom."""
_CORNERS = np.array([[-1, 1], [1, 1], [1, -1], [-1, -1]])
_WORST_FIT = 0.03  # of a marker's side in the picture
_LEAST_AREA = 0.15  # of the largest marker's. One that is seen more steeply has poor corners


class Sighting(NamedTuple):
    points: np.ndarray
    """Corners, in the cube's frame."""
    pixels: np.ndarray
    """From the picture's middle."""


class Pose(NamedTuple):
    position: np.ndarray
    rotation: np.ndarray


def cells_of(marker: int) -> np.ndarray:
    """[6, 6] from the top left: which are black."""
    aruco = opencv().aruco
    return aruco.generateImageMarker(aruco.getPredefinedDictionary(aruco.DICT_4X4_50), marker, 6) == 0


class MarkerCube:
    def __init__(self, width: float) -> None:
        self.cv2 = cv2 = opencv()
        self.corners = np.column_stack([MARKER_SHARE * _CORNERS, np.ones(4)]) @ FACES.transpose(0, 2, 1) * width / 2
        settings = cv2.aruco.DetectorParameters()
        settings.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
        settings.minMarkerDistanceRate = 0.05  # or the white face is taken for a larger marker, and hides the true one
        self.detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), settings)

    def find(self, frame: np.ndarray) -> Sighting | None:
        """None also if a marker is seen twice, as with two cubes."""
        found, ids, _ = self.detector.detectMarkers(frame)
        seen = (
            [(int(id_), corners[0]) for id_, corners in zip(np.ravel(ids), found, strict=False) if id_ < len(FACES)]
            if found
            else []
        )
        if not seen or len(dict(seen)) < len(seen):
            return None
        areas = {id_: self.cv2.contourArea(corners) for id_, corners in seen}
        kept = {id_: corners for id_, corners in seen if areas[id_] >= _LEAST_AREA * max(areas.values())}
        middle = (np.array(frame.shape[1::-1]) - 1) / 2
        return Sighting(np.vstack(self.corners[list(kept)]), np.vstack(list(kept.values())) - middle)

    def poses(self, sighting: Sighting, focal_length: float, worst_fit: float = _WORST_FIT) -> list[Pose]:
        """Those that fit, the best first, in a frame with x to the right and z ahead. One marker can fit two ways."""
        cv2, (points, pixels) = self.cv2, sighting
        lens = np.diag([focal_length, focal_length, 1.0])
        method = cv2.SOLVEPNP_IPPE if len(points) == len(_CORNERS) else cv2.SOLVEPNP_SQPNP
        _, turns, positions, errors = cv2.solvePnPGeneric(points, pixels, lens, None, flags=method)
        allowed = worst_fit * np.linalg.norm(np.ptp(pixels[:4], axis=0))
        each = zip(turns, positions, np.ravel(errors), strict=False)
        return [Pose(at.ravel(), cv2.Rodrigues(turn)[0]) for turn, at, error in each if error <= allowed]
