"""What training needs: the teacher, augmentation, splits and the report."""
