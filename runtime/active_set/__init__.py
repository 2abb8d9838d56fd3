"""A dual active-set method for dense QPs. It only proposes a point, which the interior-point tests judge."""
