"""The second paper: MFCC, the tree UBM, its codes and their table; and the fusion."""
